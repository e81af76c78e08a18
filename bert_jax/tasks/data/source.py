"""One file or TFDS split as the readers see it, with a record of the rows that they left out or changed."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from bert_jax.errors import UserError
from bert_jax.files import to_path
from bert_jax.tasks.data.presets import find_preset
from bert_jax.text import json_items, parquet, streams, tables, tfds
from bert_jax.text.sources import JSON_START, UNREADABLE
from bert_jax.text.tables import Column, Row

HALF_A_CHARACTER = re.compile("[\ud800-\udfff]")
PLACES_SHOWN = 5


@dataclass(frozen=True)
class Files:
    """Where a task's examples are. Each field but `encoding` is the flag of the same name."""

    task: str  # a preset or a kind
    data: str = ""
    train: str = ""
    eval: str = ""
    text_column: str = ""
    pair_column: str = ""
    label_column: str = ""
    encoding: str = "utf-8"


class Source:
    def __init__(self, name: str, files: Files, role: str, insisted: Collection[str] = ()) -> None:
        """`role` is `train`, which must have labels, `eval`, or `new`, whose labels are of no account."""
        self.name, self.files, self.role, self.insisted = name, files, role, insisted
        self.preset = find_preset(files.task)
        self.left_out = 0
        self.guesses: list[str] = []  # how it was read, where it could have been read otherwise
        self._places: dict[str, list[int | str]] = defaultdict(list)
        if name.startswith("tfds:"):
            self.format, self._dataset = "TFDS", tfds.open_dataset(name, "--data")
            return
        self.path = to_path(name)
        if (suffix := streams.format_suffix(self.path)) in UNREADABLE:
            raise UserError(f"{name} is a binary {suffix} file. Unpack it, or save it as CSV.")
        self.format = tables.FORMATS.get(suffix, "")
        if not self.format and JSON_START.match(streams.first_line(self.path, files.encoding)):
            self.format = "JSON"

    def column(self, field: str, usual: tuple[str, ...], optional: bool = False) -> Column:
        """The column that the user named in `field`, or else a usual one. New rows may have either."""
        named = getattr(self.files, field)
        names = usual if not named else (named, *usual) if self.may_lack(field) else (named,)
        return Column(names, f"--{field}", optional)

    def may_lack(self, field: str) -> bool:
        return self.role == "new" and field not in self.insisted

    def header(self, columns: Sequence[Column]) -> list[str]:
        if self.format == "TFDS":
            return list(self._dataset[0].info.features.keys())
        return tables.read_header(self.path, columns, self.files.encoding, self.format or "TSV", self.preset.quirks)

    def rows(self, columns: Sequence[Column], unnest: Callable[[Any], Iterator[Any]] | None = None) -> Iterator[Row]:
        """`unnest` finds the rows within each item of a JSON file."""
        if self.format == "TFDS":
            return tfds.read_rows(*self._dataset, columns)
        if self.format == "JSON" and unnest:
            items = json_items.read_nested(self.path, self.files.encoding)
            return tables.object_rows(self.path, ((line, row) for line, item in items for row in unnest(item)), columns)
        return tables.read_table(self.path, columns, self.files.encoding, self.format or "TSV", self.preset.quirks)

    def lines(self) -> Iterator[tuple[int, str]]:
        for number, line in enumerate(streams.read_lines(self.path, self.files.encoding), 1):
            yield number, line.removesuffix("\n")

    def classes(self, column: Column) -> list[str]:
        """The names of class numbers, in the formats that store them."""
        if self.format == "TFDS":
            return tfds.class_names(self._dataset[0], column)
        names = parquet.class_names(self.path) if self.format == "Parquet" else {}
        return names.get(column.find(names) or "", [])

    def text(self, value: Any, place: int | str) -> str:
        """A cell as text, with every character where it was. Null and NaN are how tables write an empty cell."""
        if isinstance(value, str):
            return value if value.isascii() else HALF_A_CHARACTER.sub("\ufffd", value)
        if isinstance(value, bytes):
            try:
                return value.decode()
            except UnicodeDecodeError as error:
                raise self.error(place, f"{value!r:.40} is not UTF-8 text. Store it as a string.") from error
        if isinstance(value, list | dict):
            raise self.error(place, f"{value!r:.40} is not one text or label. Mend it, or name another column.")
        return "" if value is None or value != value else str(value)

    def error(self, place: int | str, message: str) -> UserError:
        return UserError(f"{self.name}, {self._name_place(place)}: {message}")

    def remark(self, place: int | str, what: str) -> None:
        self._places[what].append(place)

    def leave_out(self, place: int | str, reason: str) -> None:
        self.left_out += 1
        self.remark(place, f"left out for {reason}")

    def notes(self) -> list[str]:
        notes = [f"{self.name}: {guess}" for guess in self.guesses]
        for what, places in self._places.items():
            shown = ", ".join(map(self._name_place, places[:PLACES_SHOWN])) + ", ..." * (len(places) > PLACES_SHOWN)
            notes.append(f"{self.name}: {count_rows(len(places))} {what} ({shown}).")
        return notes

    def _name_place(self, place: int | str) -> str:
        return place if isinstance(place, str) else f"{'row' if self.format in ('TFDS', 'Parquet') else 'line'} {place}"


def count_rows(count: int) -> str:
    return f"{count:,} row{'s' * (count != 1)}"
