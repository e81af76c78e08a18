"""Blocks as GitHub-flavoured Markdown."""

import re
from collections.abc import Iterable, Mapping

from bert_jax.reports.blocks import Block, Bullets, Code, Figure, Fold, Heading, Paragraph, Passage, Table
from bert_jax.reports.terminal import one_line

# An underscore inside a word is plain text, so that mlm_loss stays readable in the source.
INLINE_MARKUP = re.compile(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])")
# The place for a backslash in text that would open a list or a rule.
BLOCK_MARKUP = re.compile(r"^(?=[-+](?![\d.]))|^\d+(?=[.)](?: |$))")


def escaped(text: str) -> str:
    inline = INLINE_MARKUP.sub(r"\\\g<0>", one_line(text).strip())
    return BLOCK_MARKUP.sub(r"\g<0>\\", inline)


def table_markdown(table: Table) -> str:
    rule = ["--:" if table.is_numeric(column) else "---" for column in range(len(table.header))]
    rows = [list(map(escaped, table.header)), rule, *([escaped(cell.text) for cell in row] for row in table.rows)]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def block_markdown(block: Block, stand_ins: Mapping[str, str]) -> str:
    match block:
        case Heading(text, level):
            return f"{'#' * level} {escaped(text)}"
        case Paragraph(text, style):
            return f"> {escaped(text)}" if style == "answer" else escaped(text)
        case Bullets(items):
            return "\n".join(f"- {escaped(item)}" for item in items)
        case Code(text):
            fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", text))])
            return f"{fence}sh\n{text}\n{fence}"
        case Table():
            return table_markdown(block)
        case Passage(tokens, marked):
            return " ".join(
                f"**{escaped(token)}**" if at in marked else escaped(token) for at, token in enumerate(tokens)
            )
        case Figure(name, caption):
            key = [f'"{stand_in}" stands for "{text}".' for text, stand_in in stand_ins.items()]
            return f"![{name}]({name}.png)\n\n{escaped(' '.join([caption, *key]))}"
        case Fold(title, table):
            return f"### {escaped(title)}\n\n{table_markdown(table)}"


def to_markdown(blocks: Iterable[Block], stand_ins: Mapping[str, str]) -> str:
    """`stand_ins` has what the figures' files call some names."""
    return "\n\n".join(block_markdown(block, stand_ins) for block in blocks) + "\n"
