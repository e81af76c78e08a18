"""Sentences with entities: CoNLL columns, rows of words and tags, or rows of text and character spans."""

import re
from collections.abc import Iterator
from typing import Any

from bert_jax.tasks.data import conll
from bert_jax.tasks.data.examples import Entity, Sentence
from bert_jax.tasks.data.labelled import has_one_text_a_line, read_labelled
from bert_jax.tasks.data.source import Source
from bert_jax.text.sources import TEXT_COLUMNS

WORDS = ("tokens", "words")
MARKS = ("ner_tags", "entities", "ents", "spans", "ner", "tags", "labels", "label")
LATIN_LETTERS = re.compile("[A-Za-z]{2}")
SHAPES = 'Write each entity as [start, end, "type"], or as {"start": 0, "end": 5, "label": "type"}.'


def read_tagged(source: Source) -> Iterator[tuple[int, Sentence | None]]:
    if source.format in ("JSON", "Parquet", "TFDS"):
        return _read_rows(source)
    if source.role == "new" and not conll.is_conll(source):
        if has_one_text_a_line(source):
            texts = source.lines()  # a line keeps its margin, which offsets count
        else:
            texts = ((line, row.text if row else "") for line, row in read_labelled(source, "classify"))
        return ((line, Sentence(text, None, None) if text.strip() else None) for line, text in texts)
    return conll.read_conll(source)


def _unnest(item: Any) -> Iterator[Any]:
    """spaCy's examples are [text, {"entities": [...]}], which its annotation tools list under "annotations"."""
    if isinstance(item, dict) and "classes" in item and isinstance(item.get("annotations"), list):
        for inner in item["annotations"]:
            yield from _unnest(inner)
    elif isinstance(item, list) and len(item) == 2 and isinstance(item[1], dict):
        yield {"text": item[0], **item[1]}
    else:
        yield item


def _read_rows(source: Source) -> Iterator[tuple[int, Sentence | None]]:
    marks_column = source.column("label_column", MARKS, optional=True)
    columns = [source.column("text_column", (*TEXT_COLUMNS, *WORDS)), source.column("text_column", WORDS, True)]
    names = source.classes(marks_column)
    for line, (text, words, marks) in source.rows([*columns, marks_column], _unnest):
        marks = None if source.role == "new" else marks
        if not isinstance(marks, list | None):
            raise source.error(line, f"{marks!r:.40} is not a list of entities or tags. Name one with --label_column.")
        has_words = isinstance(words, list) and not any(isinstance(word, dict) for word in words)
        has_spans = marks == [] or any(isinstance(mark, list | dict) for mark in marks or [])
        if has_words and (isinstance(text, list) or not has_spans):
            yield line, _from_tags(source, line, words, marks, names)
        else:
            yield line, _from_spans(source, line, source.text(text, line), marks)


def _from_tags(
    source: Source, line: int, words: list[Any], marks: list[Any] | None, names: list[str]
) -> Sentence | None:
    tags = None
    if marks and any(mark != -1 for mark in marks):
        tags = [names[mark] if mark in range(len(names)) else source.text(mark, line).strip() for mark in marks]
        for tag in tags:
            conll.check_tag(source, line, tag)
    if not words or (marks is not None and len(marks) != len(words)):
        source.leave_out(line, "not having one tag for each word" if words else "an empty or missing text")
        return None
    return conll.join_words([source.text(word, line) for word in words], tags)


def _from_spans(source: Source, line: int, text: str, marks: list[Any] | None) -> Sentence | None:
    if not text.strip():
        source.leave_out(line, "an empty or missing text")
        return None
    if marks is None:
        return Sentence(text, None, None)
    found = set()
    for start, end, name, quoted in (_parse_span(source, line, mark) for mark in marks):
        inside = text[start:end]
        if not 0 <= start < end <= len(text) or not inside.strip() or quoted not in (None, inside):
            source.leave_out(line, "an entity whose offsets do not match the text")
            return None
        start += len(inside) - len(inside.lstrip())
        found.add(Entity(start, start + len(inside.strip()), name))
    entities: list[Entity] = []
    for entity in sorted(found, key=lambda entity: (entity.start, -entity.end, entity.type)):
        if not entities or entity.start >= entities[-1].end:
            entities.append(entity)
    if len(entities) < len(found):
        source.remark(line, "with overlapping entities, of which the first and longest is kept")
    if any(edge and LATIN_LETTERS.match(text, edge - 1) for entity in entities for edge in entity[:2]):
        source.remark(line, "with an entity that cuts a word; offsets count characters, and the end is exclusive")
    return Sentence(text, None, entities)


def _parse_span(source: Source, line: int, mark: Any) -> tuple[int, int, str, str | None]:
    """The start, end and type, and the entity's own text where the file repeats it."""
    quoted = None
    try:
        if isinstance(mark, dict):
            ends = mark.get("span") or [_first(mark, key, f"{key}_offset", f"{key}_char") for key in ("start", "end")]
            (start, end), quoted = ends, _first(mark, "text", "name")
            name = _first(mark, "label", "type", "labels", "entity_group", "entity", "tag")
            (name,) = name if isinstance(name, list) else [name]
        else:
            start, end, name = mark
        if name := source.text(name, line).strip():
            return int(start), int(end), name, None if quoted is None else source.text(quoted, line)
    except (TypeError, ValueError, OverflowError):
        pass
    raise source.error(line, f"{mark!r:.80} is not an entity. {SHAPES}")


def _first(mark: dict[str, Any], *keys: str) -> Any:
    return next((mark[key] for key in keys if mark.get(key) is not None), None)
