import csv
import io
import re
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt
from reports.awkward import COMMAND, ERROR, MARKUP, NAMES, QUESTION, TASK, TOKEN

from bert_jax.reports import latex, terminal
from bert_jax.reports.blocks import Cell, Paragraph, Table
from bert_jax.reports.formatting import abbreviated, with_interval
from bert_jax.reports.markdown import to_markdown
from bert_jax.reports.statistics import Estimate


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts, self.links = [], [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, text):
        self.texts.append(text.strip())


def markdown_page(text):
    return Page(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(text))


@pytest.mark.parametrize(("file", "parse"), [("report.html", Page), ("report.md", markdown_page)])
def test_users_text_stays_text(awkward, file, parse):
    page = parse((awkward / file).read_text(encoding="utf-8"))
    assert {*NAMES, QUESTION, COMMAND, f"paper: {MARKUP}", TOKEN} <= set(page.texts)
    assert any(text.endswith(ERROR) for text in page.texts) and f"Task: {TASK}" in page.texts
    assert not {"script", "b", "i", "em", "a", "link"} & set(page.tags)
    figures = [f"{name}.png" for name in ("forest", "response", "curves", "positions")]
    assert page.links == (figures if file == "report.md" else [])
    assert all((awkward / name).read_bytes().startswith(b"\x89PNG") for name in figures)
    assert all((awkward / name).with_suffix(".pdf").read_bytes().startswith(b"%PDF") for name in figures)


def test_markdown_explains_what_the_figures_cannot_draw(awkward):
    assert '"arm 4" stands for "日本語"' in (awkward / "report.md").read_text(encoding="utf-8")


def test_latex_holds_only_our_own_commands_and_columns(awkward):
    _, *lines = (awkward / "table.tex").read_text(encoding="utf-8").splitlines()
    text = re.sub(r"\\[\\&%$#_{}]", "", "\n".join(lines))
    assert not set("%#_~") & set(text) and text.count("{") == text.count("}")
    assert not {r"\frac", r"\input"} & set(re.findall(r"\\[a-z]+", text))
    assert [line.count("&") for line in text.splitlines() if "&" in line] == [6] * (1 + len(NAMES))
    assert "日本語" in text and r"\toprule" in text


def test_latex_escapes():
    assert latex.escaped('[a]*--b 5% "q" x^2\n') == r"{[}a{]}{*}-{}-b 5\% ``q'' x\textasciicircum{}2 "


@pytest.mark.parametrize("text", ["- a", "1. a", "# a", "---", "> a", "    a", "~~a~~", "-0.5", "a_b_ c"])
def test_a_markdown_paragraph_stays_a_paragraph(text):
    page = markdown_page(to_markdown([Paragraph(text)], {}))
    assert (page.tags, page.texts[0]) == (["p"], text.strip())


def test_csv_has_no_formulas_but_keeps_negative_numbers(awkward):
    rows = list(csv.DictReader(io.StringIO((awkward / "results.csv").read_text(encoding="utf-8"))))
    losses = [row for row in rows if row["metric"] == "mlm_loss"]
    assert [row["arm"] for row in losses] == ["'=1+1", *NAMES[1:]]
    assert [float(row["difference"]) for row in losses[1:]] == pytest.approx([-0.08, -0.16, -0.24], abs=0.05)
    assert not any(text.startswith(("=", "@")) for row in rows for text in row.values())
    assert (losses[0]["difference"], losses[0]["seeds"], losses[0]["failed"]) == ("", "2", "1")


def test_a_wide_terminal_table_goes_on_below_and_keeps_remarks_with_their_scores():
    header = ["arm", *(title for n in range(9) for title in (f"task{n}/accuracy", ""))]
    row = [Cell("a"), *(cell for n in range(9) for cell in (Cell(f"0.{n}", "number"), Cell(f"remark{n}")))]
    lines = terminal.to_text([Table(header, [row])]).splitlines()
    assert max(map(len, lines)) <= 120
    assert all(any(re.match(rf"a .*0\.{n}  remark{n}", line) for line in lines) for n in range(9))


def test_terminal_tables_align_wrap_and_carry_no_control_codes():
    names = ["日本語", "\x1b[2Jred\nline", "mask.rate=0.15, " * 12]
    text = terminal.to_text([Table(["arm", "loss"], [[Cell(name), Cell("1.5", "number")] for name in names])])
    japanese, escaped, long = (line for line in text.splitlines() if line.endswith("1.5"))
    assert len(japanese) + 3 == len(escaped) == len(long) <= 120
    assert "\x1b" not in text and text.count("mask.rate=0.15") == 12


def test_numbers():
    assert [abbreviated(count) for count in (0.0123, 999_600, 1_234_567, 3e10)] == ["0.0123", "1M", "1.23M", "30B"]
    assert with_interval(Estimate(0.0002, 0.0001, 0.0003), signed=True) == "+0.00020 ± 0.00010"
