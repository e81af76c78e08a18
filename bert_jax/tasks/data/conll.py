"""CoNLL columns: a word on each line, and a blank line after each sentence."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from bert_jax.errors import UserError
from bert_jax.tasks.data.examples import Entity, Sentence
from bert_jax.tasks.data.presets import KINDS
from bert_jax.tasks.data.source import Source
from bert_jax.tasks.metrics import entities_from_tags
from bert_jax.text.tables import HEADER_LINES, QUOTED_CELL, Column

TAG = re.compile(r"[Oo]|[BIESLUM]|[BIESLUMbieslum][-_]\S.*")
WORDS = ("word", "token", "form", "words", "tokens", "text")
TAGS = ("ner", "ner_tag", "ner_tags", "tag", "tags", "label", "labels")
SENTENCE_NUMBER = Column(("sentence #", "sentence_id", "sent_id", "sentence"), "")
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
    names = [source.column("text_column", WORDS), source.column("label_column", TAGS)]
    header, lines = _take_header(source, _split_lines(source), names)
    if name := SENTENCE_NUMBER.find(header):
        lines = list(_break_at_new_numbers(lines, header.index(name)))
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
    """No cells mean a break."""
    sample = [line for _, line in itertools.islice(source.lines(), SAMPLE_LINES) if line.strip()]
    shares = {mark: sum(mark in line for line in sample) / max(len(sample), 1) for mark in "\t,;"}
    mark = max(shares, key=shares.__getitem__)
    is_all_quoted = all(line[0] == line[-1] == '"' for line in sample)
    is_csv = source.format and shares[mark] > 0.5 and (mark != "\t" or is_all_quoted)
    lines = []
    for number, line in itertools.islice(source.lines(), most):
        cells = next(csv.reader([line], delimiter=mark, skipinitialspace=True)) if is_csv else _split_at_blanks(line)
        cells = [cell.strip(" ") for cell in cells]
        lines.append((number, cells if any(map(str.strip, cells)) and cells[0] != "-DOCSTART-" else []))
    return lines


def _split_at_blanks(line: str) -> list[str]:
    """Other spaces than ASCII's belong to words. So do quotes, except as spreadsheets put them: around `"` and `,`."""
    line = line.rstrip(" \t")
    if "\t" not in line:
        return list(filter(None, line.split(" ")))
    return [
        cell[1:-1].replace('""', '"') if QUOTED_CELL.fullmatch(cell) and re.search('[",]', cell[1:-1]) else cell
        for cell in line.split("\t")
    ]


def _take_header(source: Source, lines: list[Line], names: list[Column]) -> tuple[list[str], list[Line]]:
    """The header, if one comes before any tag, and the lines below it."""
    for at, (number, cells) in enumerate(lines[:HEADER_LINES]):
        if "=" not in cells and all(column.find(cells) is not None for column in names):  # not `# text = a tag`
            if any(above for _, above in lines[:at]):
                source.guesses.append(f"what is above the header on line {number} is left out as a title.")
            return cells, lines[at + 1 :]
        if any(map(TAG.fullmatch, cells[1:])):
            break
    return [], lines


def _break_at_new_numbers(lines: list[Line], column: int) -> Iterator[Line]:
    """A table may number its sentences instead, on every row or only on the first of each."""
    current = ""
    for number, cells in lines:
        if column < len(cells) and cells[column] not in ("", current):
            current = cells[column]
            yield number, []
        yield number, cells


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
