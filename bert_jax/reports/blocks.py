"""The parts of a document. All their strings are plain text, which each renderer escapes in its own way."""

from dataclasses import dataclass

from bert_jax.reports.plots import Plot


@dataclass(frozen=True)
class Heading:
    text: str
    level: int = 2


@dataclass(frozen=True)
class Paragraph:
    text: str
    style: str = ""  # "answer" or "aside"


@dataclass(frozen=True)
class Bullets:
    items: list[str]
    style: str = "notes"  # or "caveats"


@dataclass(frozen=True)
class Code:
    text: str


@dataclass(frozen=True)
class Cell:
    text: str
    style: str = ""  # "number", "aside" or a verdict


@dataclass(frozen=True)
class Table:
    header: list[str]  # a column with no title remarks on the one before it
    rows: list[list[Cell]]

    def is_numeric(self, column: int) -> bool:
        return any(row[column].style == "number" for row in self.rows)

    @property
    def groups(self) -> list[range]:
        """Each titled column with its remarks."""
        starts = [column for column, title in enumerate(self.header) if title or not column]
        return list(map(range, starts, [*starts[1:], len(self.header)]))


@dataclass(frozen=True)
class Passage:
    tokens: list[str]
    marked: list[int]


@dataclass(frozen=True)
class Figure:
    name: str  # of its files
    caption: str
    views: dict[str, Plot]  # by title, all of one kind; the page switches among them


@dataclass(frozen=True)
class Fold:
    """A part that the page keeps closed until it is asked for."""

    title: str
    table: Table


Block = Heading | Paragraph | Bullets | Code | Table | Passage | Figure | Fold
