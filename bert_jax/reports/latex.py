"""The main table for a paper. It needs only the booktabs package."""

import re
import textwrap
from collections.abc import Sequence

from bert_jax.reports.blocks import Cell
from bert_jax.reports.comparison import Comparison
from bert_jax.reports.document import method
from bert_jax.reports.tables import main_table
from bert_jax.reports.terminal import one_line

LONGEST_NAME = 24  # a longer one wraps
ESCAPES = {
    **{letter: f"\\{letter}" for letter in "&%$#_{}"},
    **{letter: f"{{{letter}}}" for letter in "[]*"},  # after \\ they would be its arguments
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "±": r"$\pm$",
    "†": r"$\dagger$",
    "‡": r"$\ddagger$",
    "–": "--",
    "-": "-{}",  # before another, so that the two do not become a dash
}
SIGNS = {"better": "+", "worse": "-", "†": r"\dagger", "‡": r"\ddagger"}
KEY = {
    "†": "On the word-frequency plateau.",
    "‡": "Exploratory: it uses seeds that were added after the plan.",
}


def escaped(text: str) -> str:
    text = re.sub(r"-(?=-)|[^\w -]|_", lambda found: ESCAPES.get(found[0], found[0]), one_line(text))
    return re.sub(r'"([^"]*)"', r"``\1''", text)


def stacked(lines: Sequence[str], align: str) -> str:
    """A cell of several lines, so that many tasks fit across a page."""
    body = r"\\".join(filter(None, lines))
    return rf"\begin{{tabular}}[t]{{@{{}}{align}@{{}}}}{body}\end{{tabular}}" if r"\\" in body else body


def cell_lines(cell: Cell, *remarks: Cell) -> list[str]:
    """A number's interval goes under it, and a remark becomes a raised sign."""
    if cell.style != "number":
        lines = map(escaped, textwrap.wrap(cell.text, LONGEST_NAME))
        return [rf"\textbf{{{line}}}" if cell.style in ("better", "worse") else line for line in lines]
    mean, sign, spread = cell.text.partition(" ± ")
    signs = "".join(SIGNS.get(word, "") for remark in remarks for word in re.findall(r"\w+|\S", remark.text))
    first = re.sub(r"^([-+])", r"$\1$", escaped(mean)) + rf"\rlap{{$^{{{signs}}}$}}" * bool(signs)
    return [first, rf"{{\scriptsize $\pm${escaped(spread)}}}" * bool(sign)]


def to_latex(comparison: Comparison, answer: Sequence[str]) -> str:
    """The caption has the answer's caveats, which must not be lost on the way to a paper."""
    table, rows = main_table(comparison), []
    columns = {group: "r" if table.is_numeric(group[0]) else "l" for group in table.groups}
    titles = {group: re.split("(?<=/)|(?<=planned) ", table.header[group[0]]) for group in columns}
    header = " & ".join(stacked([*map(escaped, titles[group])], align) for group, align in columns.items())
    for row in table.rows:
        rows.append(" & ".join(stacked(cell_lines(*(row[n] for n in g)), align) for g, align in columns.items()))
    key = [f"{mark} {text}" for mark, text in KEY.items() if any(mark in c.text for row in table.rows for c in row)]
    key += ["A raised + or – marks a task's score as better or worse."] * bool(comparison.headlines[1:])
    caption = escaped(" ".join([comparison.study.question, method(comparison), *answer[1:], *key]))
    lines = [
        r"% Needs \usepackage{booktabs}. Text outside the Latin alphabet needs LuaLaTeX or XeLaTeX, and its font.",
        r"\begin{table}[t]",
        r"\centering\footnotesize\setlength{\tabcolsep}{4pt}",
        rf"\caption{{{caption}}}\smallskip",
        rf"\begin{{tabular}}{{{''.join(columns.values())}}}",
        r"\toprule",
        header + r" \\",
        r"\midrule",
        " \\addlinespace[3pt]\n".join(row + r" \\" for row in rows),
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"
