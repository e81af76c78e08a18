"""Tables of texts, or pairs of texts, with a class or a score."""

import math
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from bert_jax.errors import UserError
from bert_jax.tasks.data.examples import Labelled
from bert_jax.tasks.data.presets import KINDS
from bert_jax.tasks.data.source import NO_NUMBER, Source
from bert_jax.text.sources import TEXT_COLUMNS
from bert_jax.text.streams import first_line
from bert_jax.text.tables import Column, fold_name

TEXTS = (*TEXT_COLUMNS, "tweet", "message", "comment", "comment_text", "utterance", "question")
PAIRS = (
    *((stem + one, stem + two) for stem in ("sentence", "text", "question") for one, two in ("12", "ab")),
    ("premise", "hypothesis"),
    ("#1 String", "#2 String"),
    ("question", "sentence"),
    ("question", "passage"),
    ("query", "passage"),
    ("text", "text_pair"),
    ("text", "pair"),
)
CLASSES = (
    "label",
    "gold_label",
    "labels",
    "class",
    "category",
    "target",
    "sentiment",
    "is_duplicate",
    "quality",
    "intent",
    "topic",
)
SCORES = ("score", "label", "labels", "target", "similarity", "similarity_score", "relatedness_score", "rating")
ROW_NAMES = ("", "id", "idx", "index")
TOTALS = ("total", "totals", "grand total", "sum", "average", "mean")
NUMBER = re.compile(r"[-+]?(0|[1-9]\d{0,14})(\.\d*([eE][-+]?\d)?\d?)?")  # codes such as 007 and 1E5 are not numbers
MAY_BE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


def read_labelled(source: Source, kind: str) -> Iterator[tuple[int, Labelled | None]]:
    return _read_lines(source) if has_one_text_a_line(source) else _read_table(source, kind)


def has_one_text_a_line(source: Source) -> bool:
    """New rows may come so. But a spreadsheet calls its tables `.txt` too, and those start with a header."""
    if source.role != "new" or source.format:
        return False
    cells = first_line(source.path, source.files.encoding).split("\t")
    return len(cells) < 2 or _any_text(source).find(cells) is None


def _any_text(source: Source) -> Column:
    return source.column("text_column", (*TEXTS, *(first for first, _ in PAIRS)))


def _read_lines(source: Source) -> Iterator[tuple[int, Labelled | None]]:
    """One text a line. A model of pairs takes two with a tab between them."""
    for line, text in source.lines():
        pair = None
        if source.preset.pairs or source.files.pair_column:
            text, _, pair = (part.strip() for part in text.partition("\t"))
        yield line, Labelled(text.strip(), pair, None) if text.strip() and pair != "" else None


def _read_table(source: Source, kind: str) -> Iterator[tuple[int, Labelled | None]]:
    label = source.column("label_column", CLASSES if kind == "classify" else SCORES, optional=True)
    header = source.header([_any_text(source)])
    texts = _text_columns(source, header)
    if header and source.role == "train":
        replace(label, optional=False).require(header, source.name)
    if (name := label.find(header)) is not None and name in [column.find(header) for column in texts]:
        raise UserError(f"{source.name}: {name!r} is both a text and the label. Name another with --label_column.")
    _note_columns(source, header, [*texts, label])
    rows = list(source.rows([*texts, label]))
    cells = [(line, row[-1]) for line, row in rows]
    try:
        labels = _classes(source, cells, label, header) if kind == "classify" else _scores(source, cells)
    except UserError:
        if source.role != "new":
            raise
        labels = [None] * len(rows)
    for (line, row), value in zip(rows, labels, strict=True):
        text = source.text(row[0], line).strip()
        pair = source.text(row[1], line).strip() if len(texts) == 2 else None
        if text and pair != "":
            if line == rows[-1][0] and value is not None and text.casefold().rstrip(":") in TOTALS:
                source.remark(line, "kept, which looks like a spreadsheet's total and should then be removed")
            yield line, Labelled(text, pair, value)
        else:
            source.leave_out(line, "an empty or missing text")
            yield line, None


def _text_columns(source: Source, header: list[str]) -> list[Column]:
    """One column or two. Whoever names only the text, in files of their own, means it to stand alone."""
    files = source.files

    def has(name: str) -> bool:
        return bool(name) and Column((name,), "").find(header) is not None

    text_named, pair_named = (
        "" if source.may_lack(field) and not has(getattr(files, field)) else getattr(files, field)
        for field in ("text_column", "pair_column")
    )
    needs_pair = source.preset.pairs or bool(files.pair_column)
    first, second = next(((one, two) for one, two in PAIRS if has(one) and has(two)), ("", ""))
    if files.text_column and not needs_pair:
        second = ""
    text = Column((text_named or first,), "--text_column") if text_named or first else _any_text(source)
    if not (second or needs_pair):
        return [text]
    pair = Column((pair_named or second or files.pair_column or "sentence2",), "--pair_column")
    if (name := text.find(header)) is not None and name == pair.find(header):
        raise UserError(f"{source.name}: {name!r} is both texts of the pair. Give --text_column and --pair_column.")
    return [text, pair]


def _note_columns(source: Source, header: list[str], columns: list[Column]) -> None:
    """In files of the user's own, a column that was passed over may have been meant as the text or the label."""
    names = [column.find(header) for column in columns]
    unused = [name for name in header if name not in names and name.strip().casefold() not in ROW_NAMES]
    if unused and source.files.task in KINDS and source.role == "train":
        used = ", ".join(f"{column.setting}={name!r}" for column, name in zip(columns, names, strict=True))
        if not all(getattr(source.files, column.setting[2:]) for column in columns):
            source.guesses.append(f"read as {used}, without {', '.join(f'{name!r:.40}' for name in unused[:8])}.")


def _classes(source: Source, cells: list[tuple[int, Any]], column: Column, header: list[str]) -> list[Any]:
    """A class is a string, so that 1, 1.0 and "1" are the same."""
    numbered = {str(number): name for number, name in enumerate(source.classes(column))}
    known: dict[str, str | None] = {
        "": None,
        "nan": None,
        "NaN": None,
        **({**numbered, "-1": None} if numbered else {}),
    }
    if fold_name(column.find(header) or "") == fold_name("gold_label"):
        known["-"] = None  # in SNLI's layout, the annotators did not agree
    texts = [source.text(value, line) for line, value in cells]
    plain = {text: _plain_class(text.strip()) for text in set(texts)}
    return [known.get(plain[text], plain[text]) for text in texts]


def _plain_class(text: str) -> str:
    return str(int(float(text))) if NUMBER.fullmatch(text) and float(text).is_integer() else text


def _scores(source: Source, cells: list[tuple[int, Any]]) -> list[Any]:
    """A comma is a decimal mark, once some value shows that the column does not use it for thousands."""
    texts = [(line, unicodedata.normalize("NFKC", source.text(value, line))) for line, value in cells]
    texts = [(line, text.strip().replace("\u2212", "-")) for line, text in texts]
    marks = {mark for _, text in texts if not MAY_BE_THOUSANDS.fullmatch(text) for mark in ".," if mark in text}
    has_commas = any("," in text for _, text in texts)
    scores = []
    for line, text in texts:
        if has_commas and MAY_BE_THOUSANDS.fullmatch(text) and marks != {text[-4]}:
            raise source.error(
                line, f"{text!r} may be a fraction or thousands. Use a decimal point, and no mark for thousands."
            )
        try:
            score = math.nan if text.casefold() in NO_NUMBER else float(text.replace(",", "."))
        except ValueError as error:
            remedy = "Write it like 1234.5, name another column with --label_column, or use --task=classify."
            raise source.error(line, f"{text!r:.40} is not a score. {remedy}") from error
        scores.append(score if math.isfinite(score) else None)
    return scores
