"""CoNLL columns: a word on each line, and a blank line after each sentence."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from bert_jax.errors import UserError
from bert_jax.tasks.data.examples import Entity, Sentence
from bert_jax.tasks.data.presets import KINDS
from bert_jax.tasks.data.source import Source
from bert_jax.tasks.metrics import entities_from_tags
from bert_jax.text.tables import Column

TAG = re.compile(r"[Oo]|[BIESLUM]|[BIESLUMbieslum][-_]\S.*")
WORDS = ("word", "token", "form", "words", "tokens", "text")
TAGS = ("ner", "ner_tag", "ner_tags", "tag", "tags", "label", "labels")
SAMPLE_LINES = 5000

Line = tuple[int, list[str]]


def join_words(words: Sequence[str], tags: Sequence[str] | None) -> Sentence:
    """`tags` match TAG. A blank word becomes U+FFFD, so that every word has a span and a prediction."""
    words = [word.strip() or "\ufffd" for word in words]
    starts = itertools.accumulate((len(word) + 1 for word in words), initial=0)
    spans = [(start, start + len(word)) for start, word in zip(starts, words, strict=False)]
    if tags is None:
        return Sentence(" ".join(words), spans, None)
    found = entities_from_tags([tag[0].upper() + tag[1:] for tag in tags])
    return Sentence(
        " ".join(words), spans, [Entity(spans[first][0], spans[end - 1][1], name) for first, end, name in found]
    )


def is_conll(source: Source) -> bool:
    """Whether a file of new rows has tagged words, or is named as if it had, rather than one text a line."""
    lines = [cells for _, cells in _split_lines(source, SAMPLE_LINES) if cells]
    named = re.search(r"\.(conll\w*|iob\d?|bio)(\.|$)", source.path.name.lower())
    tags = [cells[index] for index in _tag_columns(lines) for cells in lines if index < len(cells)]
    return bool(named) or tags.count("O") > 1


def read_conll(source: Source) -> Iterator[tuple[int, Sentence]]:
    lines = _split_lines(source)
    first = next((index for index, (_, cells) in enumerate(lines) if cells), 0)
    header = lines[first][1] if lines else []
    names = [source.column("text_column", WORDS), source.column("label_column", TAGS)]
    if all(column.find(header) is not None for column in names):
        del lines[first]
    else:
        header = []
    sample = [cells for _, cells in lines if cells and not cells[0].startswith("#")][:SAMPLE_LINES]
    if not sample:
        return
    width = Counter(map(len, sample)).most_common(1)[0][0]
    numbered = width > 2 and sum(cells[0].isdigit() for cells in sample) > 0.9 * len(sample)
    word = _choose_column(source, names[0], source.files.text_column, header, width, int(numbered))
    found = _tag_columns(sample)
    tag = _choose_column(source, names[1], source.files.label_column, header, width, next(iter(found), None))
    if tag is None and source.role == "train":
        raise UserError(
            f"{source.name}: no column holds tags such as O and B-PER. Give each word a line, with tabs or spaces "
            "between the columns and a blank line after each sentence; --label_column takes the tags' column number."
        )
    if tag is not None and len(found) > 1 and source.files.task in KINDS and not source.files.label_column:
        source.guesses.append(f"several columns hold tags. It is read as --label_column={tag + 1}.")
    for has_words, group in itertools.groupby(lines, lambda line: bool(line[1])):
        rows = list(itertools.dropwhile(lambda line: _is_comment(line[1], width, tag), group)) if has_words else []
        if rows:
            for line, cells in rows:
                _check_row(source, line, cells, width, tag)
            tags = None if tag is None else [cells[tag] for _, cells in rows]
            yield rows[0][0], join_words([cells[word or 0] for _, cells in rows], tags)


def _split_lines(source: Source, most: int | None = None) -> list[Line]:
    """No cells mean a break. Other spaces than ASCII's belong to words."""
    lines = []
    for number, line in itertools.islice(source.lines(), most):
        line = line.rstrip(" \t")
        cells = [cell.strip(" ") for cell in line.split("\t")] if "\t" in line else list(filter(None, line.split(" ")))
        lines.append((number, cells if line.strip() and cells[0] != "-DOCSTART-" else []))
    return lines


def _tag_columns(rows: list[list[str]]) -> list[int]:
    """Those that are mostly tags. CoNLL-2003's phrase chunks look like tags too, and come last."""
    columns = list(itertools.zip_longest(*(row[:20] for row in rows if not row[0].startswith("#")), fillvalue=""))
    found = [
        index
        for index, cells in enumerate(columns)
        if index and sum(map(bool, map(TAG.fullmatch, cells))) > len(cells) / 2
    ]
    return sorted(found, key=lambda index: not {"B-NP", "I-NP"}.isdisjoint(columns[index]))


def _choose_column(
    source: Source, column: Column, named: str, header: list[str], width: int, guess: int | None
) -> int | None:
    if (name := column.find(header)) is not None:
        return header.index(name)
    if named.isdecimal() and 1 <= int(named) <= width:
        return int(named) - 1
    if named and source.role != "new":
        raise UserError(f"{column.setting}: {source.name} has no column {named!r}. Give a number from 1 to {width}.")
    return guess


def _is_comment(cells: list[str], width: int, tag: int | None) -> bool:
    """Above a sentence, a line that starts with # is a comment unless it has the shape of a word's line."""
    is_word = len(cells) == width and (tag is None or TAG.fullmatch(cells[tag]))
    return cells[0].startswith("#") and not is_word and (cells[0] == "#" or len(cells) > width or "=" in "".join(cells))


def _check_row(source: Source, line: int, cells: list[str], width: int, tag: int | None) -> None:
    if len(cells) != width:
        raise source.error(
            line,
            f"this line has {len(cells)} column{'s' * (len(cells) > 1)}, and most have {width}. "
            "Give it every column, with tabs between them if a word holds a space.",
        )
    if tag is not None:
        check_tag(source, line, cells[tag])


def check_tag(source: Source, line: int, tag: str) -> None:
    if tag.isdecimal():
        raise source.error(
            line,
            f"the tag {tag:.40} has no name. Write tags such as B-PER, or export to Parquet, which keeps their names.",
        )
    if not TAG.fullmatch(tag):
        raise source.error(line, f"{tag!r:.40} is not a tag. Write O, or a prefix and a type, such as B-PER or I-PER.")
