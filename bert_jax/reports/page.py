"""Blocks as one HTML page that needs no other file, no script and no network."""

import re
import string
from collections.abc import Iterable, Iterator
from html import escape
from importlib import resources

from bert_jax.reports.blocks import Block, Bullets, Cell, Code, Figure, Fold, Heading, Paragraph, Passage, Table
from bert_jax.reports.svg import plot_html

INTERVAL = re.compile(r"[-+]?\d+\.\d+ ± \d+\.\d+")
UNBROKEN = r'<span class="unbroken">\g<0></span>'


def element(tag: str, text: str, style: str = "") -> str:
    attribute = f' class="{style}"' if style else ""
    return f"<{tag}{attribute}>{INTERVAL.sub(UNBROKEN, escape(text))}</{tag}>"


def cell_html(cell: Cell, *remarks: Cell) -> str:
    below = "".join(element("small", remark.text, remark.style) for remark in remarks if remark.text)
    mean, sign, rest = cell.text.partition(" ±") if cell.style == "number" else (cell.text, "", "")
    return f'<td class="{cell.style}">{escape(mean)}{element("span", sign + rest, "spread") * bool(sign)}{below}</td>'


def table_html(table: Table) -> str:
    groups = table.groups
    titles = {n: escape(table.header[n]).replace("/", "/<wbr>") for n, *_ in groups}
    header = "".join(f'<th class="{"number" * table.is_numeric(n)}">{title}</th>' for n, title in titles.items())
    rows = "\n".join(f"<tr>{''.join(cell_html(*row[g.start : g.stop]) for g in groups)}</tr>" for row in table.rows)
    return (
        f'<div class="table" tabindex="0"><table><thead><tr>{header}</tr></thead><tbody>\n{rows}</tbody></table></div>'
    )


def figure_html(figure: Figure) -> Iterator[str]:
    """Radio buttons and the style sheet switch among the views."""
    yield f'<figure id="{figure.name}">'
    for index, (title, plot) in enumerate(figure.views.items()):
        if len(figure.views) > 1:
            yield f'<label><input type="radio" name="{figure.name}"{" checked" * (not index)}>{escape(title)}</label>'
        yield f'<div class="view">{plot_html(plot)}</div>'
    yield f"{element('figcaption', figure.caption)}</figure>"


def block_html(block: Block) -> str:
    match block:
        case Heading(text, level):
            return element(f"h{level}", text)
        case Paragraph(text, style):
            return element("p", text, style)
        case Bullets(items, style):
            return f'<ul class="{style}">{"".join(element("li", item) for item in items)}</ul>'
        case Code(text):
            return element("pre", text)
        case Table():
            return table_html(block)
        case Passage(tokens, marked):
            words = (element("mark", token) if at in marked else escape(token) for at, token in enumerate(tokens))
            return f'<p class="passage">{" ".join(words)}</p>'
        case Figure():
            return "".join(figure_html(block))
        case Fold(title, table):
            return f"<details>{element('summary', title)}{table_html(table)}</details>"


def to_html(blocks: Iterable[Block], title: str) -> str:
    template = string.Template(resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8"))
    return template.substitute(title=escape(title), body="\n".join(map(block_html, blocks)))
