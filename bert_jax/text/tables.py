"""The one reader of rows: CSV, TSV, JSON Lines, a JSON array and Parquet."""

import contextlib
import csv
import itertools
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from etils import epath

from bert_jax.console import say
from bert_jax.errors import UserError, suggest
from bert_jax.text import json_items, streams

FORMATS = {".csv": "CSV", ".tsv": "TSV", ".jsonl": "JSON", ".ndjson": "JSON", ".json": "JSON", ".parquet": "Parquet"}
HEADER_LINES = 20  # how far down a header may be
NO_DELIMITER = "\x1f"  # in a table of one column, commas are text
QUOTED_CELL = re.compile(r'"[^"]*(?:""[^"]*)*"')

Row = tuple[int, list[Any]]  # the line that it starts on (in Parquet, its number), and its values


@dataclass(frozen=True)
class Column:
    names: tuple[str, ...]  # what it may be called, best first
    setting: str  # the field with which a user names it

    def find(self, header: Iterable[str]) -> str | None:
        """The header's own spelling of this column. Case and surrounding spaces count only to break a tie."""
        folded = {cell: cell.strip().casefold() for cell in header}
        for name in self.names:
            if matches := [cell for cell, plain in folded.items() if plain == name.strip().casefold()]:
                return name if name in matches else matches[0]
        return None

    def require(self, header: Iterable[str], place: str) -> str:
        cells = list(header)
        if (found := self.find(cells)) is not None:
            return found
        offer = suggest(self.names[0], [cell[:40] for cell in cells[:20]]) if cells else ""
        raise UserError(f"{place}: no column is called {self.names[0]!r}. Name one with {self.setting}. {offer}")


def read_table(path: epath.Path, columns: Sequence[Column], encoding: str = "utf-8", kind: str = "") -> Iterator[Row]:
    """The values of `columns` in each row. `kind` is one of FORMATS' values; the file's name gives it by default."""
    kind = kind or FORMATS[streams.format_suffix(path)]
    if kind == "Parquet":
        return _parquet_rows(path, columns)
    if kind == "JSON":
        return _json_rows(path, columns, encoding)
    return _delimited_rows(path, columns, encoding)


def _delimited_rows(path: epath.Path, columns: Sequence[Column], encoding: str) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), streams.MAX_CHARACTERS))
    if not streams.first_line(path, encoding):
        return
    top = list(itertools.islice(streams.read_lines(path, encoding), HEADER_LINES))
    start, delimiter, header = _find_header(path, top, columns)
    wanted = [header.index(column.require(header, str(path))) for column in columns]
    if repeated := [header[index] for index in wanted if header.count(header[index]) > 1]:
        raise UserError(f"{path}, line {start}: two columns are called {repeated[0]!r}. Rename one.")
    tabs = delimiter == "\t" or (delimiter == NO_DELIMITER and streams.format_suffix(path) == ".tsv")
    quoted = not tabs or _tsv_is_quoted(path, encoding, start, len(header))
    for line, cells in _split_cells(path, encoding, start, delimiter, quoted):
        if not any(map(str.strip, cells)):
            yield line, [None] * len(wanted)
        elif not _fits(cells, len(header)):
            raise UserError(
                f"{path}, line {line}: this row has {len(cells)} cells, and the header has {len(header)}. "
                f"Give it every cell, with double quotes around any that holds {delimiter!r} or a line break."
            )
        elif len(header) == 1 or cells != header:  # tables that were joined end to end repeat their header
            yield line, [cells[index] for index in wanted]


def _fits(cells: list[str], width: int) -> bool:
    return len(cells) == width or (len(cells) > width and not any(map(str.strip, cells[width:])))


def _find_header(path: epath.Path, top: list[str], columns: Sequence[Column]) -> tuple[int, str, list[str]]:
    """The line, delimiter and cells of the row that names the columns. Only a title may stand above it."""
    marks = "\t,;|" if streams.format_suffix(path) == ".tsv" else ",;\t|"
    readings = [
        (number, mark, next(csv.reader([line], delimiter=mark, skipinitialspace=True), []))
        for number, line in enumerate(top, 1)
        for mark in marks
    ]
    readings.sort(key=lambda reading: (-min(_filled(reading[2]), 2), reading[0], -len(reading[2])))
    named = (reading for reading in readings if all(column.find(reading[2]) is not None for column in columns))
    number, delimiter, cells = next(named, readings[0])
    for column in columns:
        column.require(cells, f"{path}, line {number} (read as the header)")
    widest_title = max(map(_filled, csv.reader(top[: number - 1], delimiter=delimiter)), default=0)
    if widest_title >= max(_filled(cells), 2):
        raise UserError(f"{path}, line {number}: the rows above this header look like data. Remove them.")
    if widest_title:
        say(f"{path}: the header is on line {number}, and the lines above it are left out as a title.")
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


def _tsv_is_quoted(path: epath.Path, encoding: str, header_line: int, width: int) -> bool:
    """Spreadsheets quote cells, while in research data sets a quote is text. The wrong guess merges rows."""
    bare_quote = unclosed = 0
    for line, cells in _split_cells(path, encoding, header_line, "\t", quoted=False):
        if not _fits(cells, width) and _filled(cells):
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


def _json_rows(path: epath.Path, columns: Sequence[Column], encoding: str) -> Iterator[Row]:
    keys: list[str] = []
    for line, item in json_items.read_items(path, encoding):
        if isinstance(item, str) and len(columns) == 1:
            yield line, [item]
            continue
        if not isinstance(item, dict):
            raise UserError(f'{path}, line {line}: this is not a JSON object. Write each row as {{"name": value}}.')
        if not keys or any(key not in item for key in keys):
            keys = [column.require(item, f"{path}, line {line}") for column in columns]
        yield line, [item[key] for key in keys]


def _parquet_rows(path: epath.Path, columns: Sequence[Column]) -> Iterator[Row]:
    import pyarrow
    import pyarrow.parquet

    with contextlib.ExitStack() as stack:
        file = stack.enter_context(streams.open_bytes(path))
        if streams.is_compressed(path):  # Parquet is read out of order
            unpacked = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(file, unpacked)
            file = unpacked
        try:
            table = pyarrow.parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
            names = [column.require(table.schema_arrow.names, str(path)) for column in columns]
            batches = table.iter_batches(256, columns=names, use_threads=False)
            rows = (row for batch in batches for row in batch.to_pylist())
            for number, row in enumerate(rows, 1):
                yield number, [row[name] for name in names]
        except (pyarrow.ArrowException, UnicodeError) as error:
            raise UserError(f"{path} is not a whole Parquet file ({error}). Fetch or make it again.") from error
