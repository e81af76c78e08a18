"""Blocks as plain text."""

import itertools
import shutil
import textwrap
import unicodedata
from collections.abc import Iterable

from bert_jax.reports.blocks import Block, Bullets, Code, Heading, Paragraph, Table

WIDEST, NARROWEST = 120, 72
NARROWEST_NAMES = 24


def one_line(text: str) -> str:
    """Without line breaks, or control characters that a terminal would obey."""
    return "".join(" " if unicodedata.category(letter) in ("Cc", "Zl", "Zp") else letter for letter in text)


def width(text: str) -> int:
    """Columns on screen, where Chinese and Japanese characters take two."""
    return sum(
        1 + (unicodedata.east_asian_width(letter) in "WF") for letter in text if not unicodedata.combining(letter)
    )


def screen() -> int:
    return max(NARROWEST, min(WIDEST, shutil.get_terminal_size((WIDEST, 24)).columns))


def wrapped(text: str, columns: int = 0, first: str = "") -> list[str]:
    wrapper = textwrap.TextWrapper(
        columns or screen(), first, subsequent_indent=" " * len(first), break_on_hyphens=False
    )
    return wrapper.wrap(one_line(text)) or [""]


def pieces(table: Table) -> list[Table]:
    """A table that is too wide goes on below, under its first column again."""
    sizes = [max(width(title), *(width(row[n].text) for row in table.rows)) for n, title in enumerate(table.header)]
    sizes[0], parts = min(sizes[0], NARROWEST_NAMES), [[0]]
    for group in table.groups[1:]:
        if parts[-1][1:] and sum(sizes[n] + 2 for n in (*parts[-1], *group)) - 2 > screen():
            parts.append([0])
        parts[-1] += [n for n in group if sizes[n]]
    return [Table([table.header[n] for n in part], [[row[n] for n in part] for row in table.rows]) for part in parts]


def table_text(table: Table) -> str:
    rows = [[one_line(text) for text in row] for row in (table.header, *([c.text for c in row] for row in table.rows))]
    widths = [max(map(width, column)) for column in zip(*rows, strict=True)]
    # Long names wrap, so that the numbers stay on screen.
    room = max(NARROWEST_NAMES, screen() - sum(widths[1:]) - 2 * len(widths[1:]))
    lines = [
        [part, *(rest if index == 0 else [""] * len(rest))]
        for name, *rest in rows
        for index, part in enumerate(wrapped(name, room))
    ]
    widths[0] = max(width(line[0]) for line in lines)
    lines.insert(1, ["-" * size if title else "" for size, title in zip(widths, table.header, strict=True)])
    numeric = [table.is_numeric(column) for column in range(len(widths))]

    def padded(text: str, size: int, right: bool) -> str:
        padding = " " * (size - width(text))
        return padding + text if right else text + padding

    aligned = (itertools.starmap(padded, zip(line, widths, numeric, strict=True)) for line in lines)
    return "\n".join("  ".join(cells).rstrip() for cells in aligned)


def block_text(block: Block) -> str:
    match block:
        case Heading(text) | Paragraph(text) | Code(text):
            return "\n".join(wrapped(text))
        case Bullets(items):
            return "\n".join(line for item in items for line in wrapped(item, first="- "))
        case Table():
            return "\n\n".join(map(table_text, pieces(block)))
    return ""


def to_text(blocks: Iterable[Block]) -> str:
    return "\n\n".join(filter(None, map(block_text, blocks)))
