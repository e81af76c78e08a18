"""Blocks as one HTML page that needs no other file, no script and no network."""

import base64
import string
from collections.abc import Iterable
from html import escape
from importlib import resources

from bert_jax.reports.blocks import Block, Bullets, Code, Heading, Image, Paragraph, Table


def element(tag: str, text: str, style: str = "") -> str:
    attribute = f' class="{style}"' if style else ""
    return f"<{tag}{attribute}>{escape(text)}</{tag}>"


def table_html(table: Table) -> str:
    header = "".join(element("th", text, "number" * table.is_numeric(n)) for n, text in enumerate(table.header))
    rows = "\n".join(f"<tr>{''.join(element('td', cell.text, cell.style) for cell in row)}</tr>" for row in table.rows)
    return (
        f'<div class="table" tabindex="0"><table><thead><tr>{header}</tr></thead><tbody>\n{rows}</tbody></table></div>'
    )


def block_html(block: Block) -> str:
    match block:
        case Heading(text, level):
            return element(f"h{level}", text)
        case Paragraph(text, style):
            return element("p", text, style)
        case Bullets(items):
            return f"<ul>{''.join(element('li', item) for item in items)}</ul>"
        case Code(text):
            return element("pre", text)
        case Table():
            return table_html(block)
        case Image(_, description, png):
            return f'<img alt="{escape(description)}" src="data:image/png;base64,{base64.b64encode(png).decode()}">'


def to_html(blocks: Iterable[Block], title: str) -> str:
    template = string.Template(resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8"))
    return template.substitute(title=escape(title), body="\n".join(map(block_html, blocks)))
