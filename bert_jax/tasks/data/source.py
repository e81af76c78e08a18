"""One file or TFDS split as the readers see it, with a record of the rows that they left out or changed."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from bert_jax.errors import UserError
from bert_jax.files import to_path
from bert_jax.tasks.data.presets import find_preset
from bert_jax.text import json_items, parquet, sizes, streams, tables, tfds
from bert_jax.text.tables import Column, Row

NO_NUMBER = ("", "-", "na", "n/a", "#n/a", "nan", "null", "none")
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
            builder, split = self._dataset
            sizes.check_size(name, rows=builder.info.splits[split].num_examples)
        else:
            self.path = to_path(name)
            self.format = tables.find_format(self.path, files.encoding)
            sizes.check_file_size(self.path)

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
            items = json_items.read_items(self.path, self.files.encoding, whole=True)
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
        return tables.as_text(value, f"{self.name}, {self._name_place(place)}")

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
