"""Questions on passages: SQuAD's nested JSON, or a row for each question."""

from collections.abc import Iterator
from typing import Any

from bert_jax.errors import UserError
from bert_jax.tasks.data.examples import Question
from bert_jax.tasks.data.source import NO_NUMBER, Source
from bert_jax.text.tables import Column

LEVELS = ("data", "paragraphs", "qas")
SHAPE = 'Write answers as [{"text": "...", "answer_start": 0}], or as {"text": [...], "answer_start": [...]}.'


def read_questions(source: Source) -> Iterator[tuple[int | str, Question | None]]:
    if not source.format and source.role == "new":
        raise UserError(f"{source.name}: a question needs its passage. Use a table with `question` and `context`.")
    columns = [
        source.column("text_column", ("question", "query")),
        source.column("pair_column", ("context", "passage", "paragraph", "text")),
        source.column("label_column", ("answers", "answer", "answer_text"), optional=True),
        *(Column(names, "", optional=True) for names in (("id", "qid"), ("answer_start",), ("is_impossible",))),
    ]
    for number, (line, row) in enumerate(source.rows(columns, _unnest), 1):
        question, context, answers, name, start, impossible = row
        name = source.text(name, line)
        place = f"question {name[:40]}" if name else line  # SQuAD's files have one line
        question, context = source.text(question, place).strip(), source.text(context, place)
        if not question or not context.strip():
            source.leave_out(place, "an empty question or context")
            yield place, None
            continue
        if source.role != "new" and str(impossible).lower() in ("true", "1"):
            answers = []
        given = None if answers is None or source.role == "new" else _parse_answers(source, place, answers, start)
        found = None if given is None else _locate_answers(source, place, context, given)
        yield place, None if given and not found else Question(name or str(number), question, context, found)


def _unnest(item: Any, levels: tuple[str, ...] = LEVELS) -> Iterator[Any]:
    level = next((key for key in levels if isinstance(item, dict) and isinstance(item.get(key), list)), None)
    if level is None:
        yield item
        return
    outer = {"context": item["context"]} if "context" in item else {}
    for inner in item[level]:
        yield from _unnest(outer | inner if isinstance(inner, dict) else inner, levels[levels.index(level) + 1 :])


def _parse_answers(source: Source, place: int | str, answers: Any, start: Any) -> list[tuple[int | None, str]]:
    """Each answer's text, and its start if the file has one."""
    try:
        if isinstance(answers, dict):
            texts = answers["text"] if isinstance(answers["text"], list) else [answers["text"]]
            starts = answers.get("answer_start", [None] * len(texts))
            pairs = list(zip(starts if isinstance(starts, list) else [starts], texts, strict=True))
        elif isinstance(answers, list):
            pairs = [
                (one.get("answer_start"), one["text"]) if isinstance(one, dict) else (None, one) for one in answers
            ]
        else:
            pairs = [(start, answers)]
        given = [(_parse_start(source, place, at), source.text(text, place)) for at, text in pairs]
    except (KeyError, TypeError, ValueError) as error:
        raise source.error(place, f"{answers!r:.80} is not a list of answers. {SHAPE}") from error
    if isinstance(answers, str) and "answer_start" in answers:
        raise source.error(place, "this cell holds a list of answers as text. Save the table as JSON Lines or Parquet.")
    return [(at, text) for at, text in given if text.strip()]


def _parse_start(source: Source, place: int | str, value: Any) -> int | None:
    text = source.text(value, place).strip()
    try:
        return None if text.casefold() in NO_NUMBER else int(float(text))
    except (ValueError, OverflowError) as error:
        raise source.error(place, f"answer_start is {text!r:.40}. Give a number of characters, or nothing.") from error


def _locate_answers(
    source: Source, place: int | str, context: str, given: list[tuple[int | None, str]]
) -> list[tuple[int, str]]:
    """Every answer that is kept is a slice of the context, with no space at either end."""
    found, is_moved, is_guessed = [], False, False
    for start, text in given:
        answer = text.strip()
        at = max((start or 0) + len(text) - len(text.lstrip()), 0)
        nearby = [
            index for index in (context.rfind(answer, 0, at + len(answer)), context.find(answer, at)) if index >= 0
        ]
        if nearby:
            found.append((min(nearby, key=lambda index: abs(index - at)), answer))
            is_moved |= start is not None and at not in nearby
            is_guessed |= start is None and context.count(answer) > 1
    if given and not found:
        source.leave_out(place, "an answer that is not in the context")
    elif len(found) < len(given):
        source.remark(place, "with an answer that is not in the context, which is dropped")
    if is_moved:
        source.remark(place, "with an answer_start that does not match its answer, now moved to the nearest match")
    if is_guessed:
        source.remark(place, "with no answer_start for an answer that occurs several times, now put at the first")
    return found
