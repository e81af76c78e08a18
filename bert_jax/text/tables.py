"""The one reader of rows: CSV, TSV, JSON Lines, a JSON array and Parquet."""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from etils import epath

from bert_jax.console import say
from bert_jax.errors import UserError, suggest
from bert_jax.text import json_items, streams
from bert_jax.text.parquet import open_parquet

FORMATS = {".csv": "CSV", ".tsv": "TSV", ".jsonl": "JSON", ".ndjson": "JSON", ".json": "JSON", ".parquet": "Parquet"}
UNREADABLE = (".zip", ".tar", ".tgz", ".7z", ".zst", ".pdf", ".doc", ".docx", ".rtf", ".epub", ".xls", ".xlsx")
JSON_START = re.compile(r'(\[\s*)?\{\s*"[^"]*"\s*:')
HEADER_LINES = 20  # how far down a header may be
HEADER_CHARACTERS = 1_000_000  # and how long
HEADER_ITEMS = 1000  # how many JSON objects show which keys there are
NO_DELIMITER = "\x1f"  # in a table of one column, commas are text
QUOTED_CELL = re.compile(r'"[^"]*(?:""[^"]*)*"')
BETWEEN_WORDS = re.compile(r"(?<=[^\W_])[\s_-]+(?=[^\W_])")

csv.field_size_limit(max(csv.field_size_limit(), streams.MAX_CHARACTERS))

Row = tuple[int, list[Any]]  # the line that it starts on (in Parquet, its number), and its values


def fold_name(name: str) -> str:
    """`gold_label`, `Gold Label` and `goldLabel` are one name."""
    return BETWEEN_WORDS.sub("", name.strip().casefold())


@dataclass(frozen=True)
class Column:
    names: tuple[str, ...]  # what it may be called, best first
    setting: str  # the field with which a user names it
    optional: bool = False  # where it is absent, its values are None

    @classmethod
    def named(cls, given: str, usual: tuple[str, ...], setting: str, optional: bool = False) -> "Column":
        """The column that the user has `given`, which must then be there; or else a usual one."""
        return cls((given,), setting) if given else cls(usual, setting, optional)

    def find(self, header: Iterable[str]) -> str | None:
        """The header's own spelling of this column. The exact spelling counts only to break a tie."""
        folded = {cell: fold_name(cell) for cell in header}
        for name, wanted in zip(self.names, map(fold_name, self.names), strict=True):
            if matches := [cell for cell, plain in folded.items() if plain == wanted]:
                return name if name in matches else matches[0]
        return None

    def require(self, header: Iterable[str], place: str) -> str | None:
        cells = list(header)
        if (found := self.find(cells)) is not None or self.optional:
            return found
        offer = suggest(self.names[0], [cell[:40] for cell in cells[:20]]) if cells else ""
        raise UserError(f"{place}: no column is called {self.names[0]!r}. Name one with {self.setting}. {offer}")


@dataclass(frozen=True)
class Quirks:
    """How a published CSV or TSV file departs from a clean table."""

    header: tuple[str, ...] = ()  # the names of its columns, if it has no header and is this wide
    broken_rows: bool = False  # a row with too few or too many cells is given as empty, not refused


CLEAN = Quirks()


def find_format(path: epath.Path, encoding: str) -> str:
    """One of FORMATS' values, or "" for any other text."""
    if (suffix := streams.format_suffix(path)) in UNREADABLE:
        raise UserError(f"{path} is a binary {suffix} file. Unpack it, save it as CSV or text, or leave it out.")
    return FORMATS.get(suffix) or ("JSON" if JSON_START.match(streams.first_line(path, encoding)) else "")


def as_text(value: Any, place: str) -> str:
    """A cell as text, with every character where it was. Null and NaN are how tables write an empty cell."""
    if isinstance(value, list | dict):
        raise UserError(f"{place}: {value!r:.40} is not one text or label. Mend it, or name another column.")
    try:
        text = value.decode() if isinstance(value, bytes) else "" if value is None or value != value else str(value)
    except UnicodeDecodeError as error:
        raise UserError(f"{place}: {value!r:.40} is not UTF-8 text. Store it as a string.") from error
    if len(text) > streams.MAX_CHARACTERS:
        raise streams.too_long(place)
    return streams.whole_characters(text)


def read_table(
    path: epath.Path, columns: Sequence[Column], encoding: str = "utf-8", kind: str = "", quirks: Quirks = CLEAN
) -> Iterator[Row]:
    """The values of `columns` in each row. `kind` is one of FORMATS' values; the file's name gives it by default."""
    kind = kind or FORMATS[streams.format_suffix(path)]
    if kind == "Parquet":
        return _parquet_rows(path, columns)
    if kind == "JSON":
        return object_rows(path, json_items.read_items(path, encoding), columns)
    return _delimited_rows(path, columns, encoding, quirks)


def read_header(
    path: epath.Path, columns: Sequence[Column], encoding: str, kind: str, quirks: Quirks = CLEAN
) -> list[str]:
    """The names of all the columns. `columns` tell a header from a title above it."""
    if kind == "Parquet":
        with open_parquet(path) as table:
            return table.schema_arrow.names
    if kind == "JSON":
        items = itertools.islice(json_items.read_items(path, encoding), HEADER_ITEMS)
        return list({key: None for _, item in items if isinstance(item, dict) for key in item})
    return _find_header(path, columns, encoding, quirks)[2]


def _delimited_rows(path: epath.Path, columns: Sequence[Column], encoding: str, quirks: Quirks) -> Iterator[Row]:
    start, delimiter, header = _find_header(path, columns, encoding, quirks)
    if not header:
        return
    if any(line.strip(",;| \t\n") for line in itertools.islice(streams.read_lines(path, encoding), max(start - 1, 0))):
        say(f"{path}: the header is on line {start}, and the lines above it are left out as a title.")
    names = [column.require(header, str(path)) for column in columns]
    if repeated := [name for name in names if name is not None and header.count(name) > 1]:
        raise UserError(f"{path}, line {start}: two columns are called {repeated[0]!r}. Rename one.")
    wanted = [None if name is None else header.index(name) for name in names]
    tabs = delimiter == "\t" or (delimiter == NO_DELIMITER and streams.format_suffix(path) == ".tsv")
    quoted = not tabs or _tsv_is_quoted(path, encoding, start, len(header), quirks)
    for line, cells in _split_cells(path, encoding, start, delimiter, quoted):
        fits = _fits(cells, len(header))
        if not any(map(str.strip, cells)) or (quirks.broken_rows and not fits):
            yield line, [None] * len(wanted)
        elif not fits:
            raise UserError(
                f"{path}, line {line}: this row has {len(cells)} cells, and the header has {len(header)}. "
                f"Give it every cell, with double quotes around any that holds {delimiter!r} or a line break."
            )
        elif len(header) == 1 or cells != header:  # tables that were joined end to end repeat their header
            yield line, [None if index is None else cells[index] for index in wanted]


def _fits(cells: list[str], width: int) -> bool:
    return len(cells) == width or (len(cells) > width and not any(map(str.strip, cells[width:])))


def _find_header(
    path: epath.Path, columns: Sequence[Column], encoding: str, quirks: Quirks
) -> tuple[int, str, list[str]]:
    """The line, delimiter and cells of the row that names the columns. Only a title may stand above it."""
    if not streams.first_line(path, encoding):
        return 0, NO_DELIMITER, []
    top = [line[: HEADER_CHARACTERS + 1] for line in itertools.islice(streams.read_lines(path, encoding), HEADER_LINES)]
    columns = [column for column in columns if not column.optional]
    marks = "\t,;|" if streams.format_suffix(path) == ".tsv" else ",;\t|"
    readings = [
        (number, mark, next(csv.reader([line], delimiter=mark, skipinitialspace=True), []))
        for number, line in enumerate(top, 1)
        for mark in marks
    ]
    readings.sort(key=lambda reading: (-min(_filled(reading[2]), 2), reading[0], -len(reading[2])))
    named = (reading for reading in readings if all(column.find(reading[2]) is not None for column in columns))
    number, delimiter, cells = next(named, readings[0])
    if quirks.header and _fits(cells, len(quirks.header)) and any(column.find(cells) is None for column in columns):
        return 0, delimiter, list(quirks.header)
    if len(top[number - 1]) > HEADER_CHARACTERS:
        raise UserError(
            f"{path}, line {number}: this header is over the limit of {HEADER_CHARACTERS:,} characters. "
            "Keep only the columns that are needed."
        )
    for column in columns:
        column.require(cells, f"{path}, line {number} (read as the header)")
    widest_title = max(map(_filled, csv.reader(top[: number - 1], delimiter=delimiter)), default=0)
    if widest_title >= max(_filled(cells), 2):
        raise UserError(f"{path}, line {number}: the rows above this header look like data. Remove them.")
    while not cells[-1].strip():
        cells = cells[:-1]
    return number, delimiter if delimiter in top[number - 1] else NO_DELIMITER, cells


def _filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _split_cells(path: epath.Path, encoding: str, header_line: int, delimiter: str, quoted: bool) -> Iterator[Row]:
    lines = itertools.islice(streams.read_lines(path, encoding), header_line, None)
    quoting: Any = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    reader = csv.reader(lines, delimiter=delimiter, quoting=quoting, skipinitialspace=True, strict=True)
    line = header_line + 1
    try:
        for cells in reader:
            if cells:
                yield line, cells
            line = header_line + reader.line_num + 1
    except csv.Error as error:
        raise UserError(
            f"{path}, line {line}: a quoted cell does not end where it should ({error}). "
            'Close it, and write each quote inside it as "".'
        ) from error


def _tsv_is_quoted(path: epath.Path, encoding: str, header_line: int, width: int, quirks: Quirks) -> bool:
    """Spreadsheets quote cells, while in research data sets a quote is text. The wrong guess merges rows."""
    if not any(b'"' in block for block in streams.read_blocks(path)):
        return False
    bare_quote = unclosed = 0
    for line, cells in _split_cells(path, encoding, header_line, "\t", quoted=False):
        if not _fits(cells, width) and _filled(cells) and not quirks.broken_rows:
            return True
        for cell in cells:
            if '"' in cell and not QUOTED_CELL.fullmatch(cell):
                bare_quote = line
                unclosed = unclosed or (line if cell[0] == '"' and cell.count('"') % 2 else 0)
    if width == 1 and unclosed:  # no count of cells can settle it
        try:
            for _ in _split_cells(path, encoding, header_line, "\t", quoted=True):
                pass
        except UserError:
            return False
        raise UserError(
            f"{path}, line {unclosed}: this quote may be text, or may open a cell of several lines. "
            "Name the file .csv if cells are quoted, or .txt (without its header) if each line is one text."
        )
    return not bare_quote


def object_rows(path: epath.Path, items: Iterable[tuple[int, Any]], columns: Sequence[Column]) -> Iterator[Row]:
    """Rows from JSON objects. Where only one column is required, a bare string is a row too."""
    keys: list[str | None] = []
    seen = None
    for line, item in items:
        if isinstance(item, str) and sum(not column.optional for column in columns) == 1:
            yield line, [None if column.optional else item for column in columns]
            continue
        if not isinstance(item, dict):
            raise UserError(f'{path}, line {line}: this is not a JSON object. Write each row as {{"name": value}}.')
        if not keys or (item.keys() != seen and any(key not in item for key in keys)):
            keys, seen = [column.require(item, f"{path}, line {line}") for column in columns], item.keys()
        yield line, [item.get(key) for key in keys]


def _parquet_rows(path: epath.Path, columns: Sequence[Column]) -> Iterator[Row]:
    with open_parquet(path) as table:
        names = [column.require(table.schema_arrow.names, str(path)) for column in columns]
        batches = table.iter_batches(256, columns=list(set(names) - {None}), use_threads=False)
        rows = (row for batch in batches for row in batch.to_pylist())
        for number, row in enumerate(rows, 1):
            yield number, [row.get(name) for name in names]
