import csv
import io
import json
import warnings
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt
from reports.made_up import UNIGRAM, exam, write_run, write_sweep

from bert_jax.reports import curves, terminal
from bert_jax.reports.blocks import Cell, Paragraph, Table
from bert_jax.reports.build import report
from bert_jax.reports.formatting import abbreviated, with_interval
from bert_jax.reports.markdown import to_markdown
from bert_jax.reports.runs import read_log
from bert_jax.reports.statistics import Estimate
from bert_jax.reports.study import read_study

NAMES = ["=1+1", "<script>a</script> | *b* &amp;", r"_$\frac$_ [x](y)", "日本語"]
QUESTION = "</title><b>Does</b> `$body` help? #"
ERROR = '<img src="x"> in __init__'
COMMAND = "bert-jax sweep '</pre>'\n```\n<i>"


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


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    arms = {name: [4.0 - index, 4.1 - index, {"state": ERROR}] for index, name in enumerate(NAMES)}
    sweep = write_sweep(tmp_path_factory.mktemp("awkward"), arms, question=QUESTION, command=COMMAND)
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)  # a glyph that the font lacks
        report(sweep)
    return sweep


@pytest.mark.parametrize(
    ("file", "parse", "image"), [("report.html", Page, "data:image/png;"), ("report.md", markdown_page, "curves.png")]
)
def test_users_text_stays_text(awkward, file, parse, image):
    page = parse((awkward / file).read_text(encoding="utf-8"))
    assert {*NAMES, QUESTION, COMMAND} <= set(page.texts)
    assert any(text.endswith(ERROR) for text in page.texts)
    assert not {"script", "b", "i", "em", "strong", "a", "link"} & set(page.tags)
    assert [link[: len(image)] for link in page.links] == [image]


@pytest.mark.parametrize("text", ["- a", "1. a", "# a", "---", "> a", "    a", "~~a~~", "-0.5", "a_b_ c"])
def test_a_markdown_paragraph_stays_a_paragraph(text):
    page = markdown_page(to_markdown([Paragraph(text)]))
    assert (page.tags, page.texts[0]) == (["p"], text.strip())


def test_csv_has_no_formulas_but_keeps_negative_numbers(awkward):
    rows = csv.DictReader(io.StringIO((awkward / "results.csv").read_text(encoding="utf-8")))
    losses = [row for row in rows if row["metric"] == "mlm_loss"]
    assert [row["arm"] for row in losses] == ["'=1+1", *NAMES[1:]]
    assert [float(row["difference"]) for row in losses[1:]] == pytest.approx([-1, -2, -3])
    assert (losses[0]["difference"], losses[0]["seeds"], losses[0]["failed"]) == ("", "2", "1")


def test_the_legend_numbers_what_it_cannot_draw(awkward):
    study = read_study([awkward])
    labels = [text.get_text() for text in curves.draw(study).legends[0].get_texts()]
    assert labels[2:] == [f"3: {NAMES[2]}", "arm 4", "word frequencies alone"]
    assert 'Arm 4 is "日本語".' in curves.caption(study)


def test_the_band_is_over_finished_seeds_and_other_runs_are_drawn_apart(tmp_path):
    stopped = {"state": "unfinished", "metrics": exam(1.0), "data": {"synthetic": True}}
    study = read_study([write_sweep(tmp_path, {"a": [3.0, 4.0, stopped]})])
    assert list(curves.band(study.arms[0].finished, "tune/mlm_loss")[:, -1]) == [4e6, 3.5, 3.0, 4.0]
    (axes,) = curves.draw(study).axes
    mean, apart, frequencies = (tuple(line.get_xydata()[-1]) for line in axes.lines)
    assert (mean, apart, frequencies[1]) == ((4e6, 3.5), (2e6, 2.0), UNIGRAM)
    assert "synthetic" in axes.get_xlabel()


@pytest.mark.parametrize(
    ("arms", "expected"), [([{}], ["train/loss"]), ([exam(3), {"clm_loss": 3}], ["tune/mlm_loss", "tune/clm_loss"])]
)
def test_each_kind_of_loss_has_its_own_panel(tmp_path, arms, expected):
    runs = [write_run(tmp_path / str(seed), seed, metrics) for seed, metrics in enumerate(arms)]
    assert curves.panels(read_study(runs)) == expected


def test_a_long_log_is_thinned_but_keeps_its_exams_and_its_end(tmp_path):
    lines = [{"step": step} | ({"tune/mlm_loss": 3} if step % 997 == 0 else {}) for step in range(5000)]
    (tmp_path / "log").write_text("\n".join(map(json.dumps, lines)))
    steps = [line["step"] for line in read_log(tmp_path / "log")]
    assert len(steps) < 400 and {*range(0, 5000, 997), 4999} <= set(steps)


def test_terminal_tables_align_wrap_and_carry_no_control_codes():
    names = ["日本語", "\x1b[2Jred\nline", "mask.rate=0.15, " * 12]
    text = terminal.to_text([Table(["arm", "loss"], [[Cell(name), Cell("1.5", "number")] for name in names])])
    japanese, escaped, long = (line for line in text.splitlines() if line.endswith("1.5"))
    assert len(japanese) + 3 == len(escaped) == len(long) <= 120
    assert "\x1b" not in text and text.count("mask.rate=0.15") == 12


def test_numbers():
    assert [abbreviated(count) for count in (0.0123, 999_600, 1_234_567, 3e10)] == ["0.0123", "1M", "1.23M", "30B"]
    assert with_interval(Estimate(0.0002, 0.0001, 0.0003), signed=True) == "+0.00020 ± 0.00010"
