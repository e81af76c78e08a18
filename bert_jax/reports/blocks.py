"""The parts of a document. All their strings are plain text, which each renderer escapes in its own way."""

from dataclasses import dataclass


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


@dataclass(frozen=True)
class Code:
    text: str


@dataclass(frozen=True)
class Cell:
    text: str
    style: str = ""  # "number", "aside" or a verdict


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: list[list[Cell]]

    def is_numeric(self, column: int) -> bool:
        return any(row[column].style == "number" for row in self.rows)


@dataclass(frozen=True)
class Image:
    file: str
    description: str
    png: bytes


Block = Heading | Paragraph | Bullets | Code | Table | Image
