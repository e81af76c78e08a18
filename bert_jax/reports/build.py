"""From folders to a report: read, check, compare, write."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from bert_jax.files import PathLike, to_path, write_whole
from bert_jax.reports import document
from bert_jax.reports.answer import answer
from bert_jax.reports.blocks import Block, Figure
from bert_jax.reports.comparison import Comparison, compare
from bert_jax.reports.fairness import check_fairness
from bert_jax.reports.latex import to_latex
from bert_jax.reports.markdown import to_markdown
from bert_jax.reports.notes import notes
from bert_jax.reports.page import to_html
from bert_jax.reports.primary import choose_primary
from bert_jax.reports.records import arm_record, to_csv
from bert_jax.reports.study import read_study
from bert_jax.reports.terminal import to_text


@dataclass(frozen=True)
class Report:
    text: str  # for the terminal
    question: str
    answer: str
    metric: str | None
    margin: float | None
    chosen_afterwards: list[str]
    synthetic: bool
    arms: list[dict[str, Any]]
    notes: list[str]
    path: str | None  # of the page, where one was written

    def to_json(self) -> dict[str, Any]:
        return {name: x for name, x in vars(self).items() if name not in ("text", "path")} | {"report": self.path}


def files(comparison: Comparison, blocks: list[Block], sentences: list[str]) -> Iterator[tuple[str, str | bytes]]:
    from bert_jax.reports import drawing  # matplotlib is slow to import, and only needed here

    figures, stand_ins = [block for block in blocks if isinstance(block, Figure)], drawing.stand_ins(comparison.study)
    yield "results.csv", to_csv(comparison)
    yield "table.tex", to_latex(comparison, sentences)
    yield "report.md", to_markdown(blocks, stand_ins)
    yield "report.html", to_html(blocks, comparison.study.question)
    for figure in figures:
        yield from drawing.figure_files(figure, stand_ins)


def report(
    *folders: PathLike,
    out: PathLike | None = None,
    allow: Sequence[str] = (),
    metric: str | None = None,
    margin: float | None = None,
) -> Report:
    """Compares the arms of one sweep, finished or not, or any number of runs. The first is the baseline.

    Writes report.html, report.md, results.csv, table.tex and the figures into `out`, which defaults to the sweep's
    folder. For runs with no `out`, nothing is written. `allow` names fields, "data" or "tasks/NAME", which may then
    differ without being declared. `metric` and `margin` replace the sweep's own, and are marked as chosen afterwards.
    """
    paths = [to_path(folder) for folder in folders]
    study = read_study(paths)
    check_fairness(study, allow)
    comparison = compare(study, primary := choose_primary(study, metric, margin))
    sentences, remarks = answer(comparison, allow), notes(comparison)
    text, page = to_text(document.summary(comparison, sentences, remarks)), None
    if folder := to_path(out) if out else study.sweep:
        options = [*(("allow", name) for name in allow), ("metric", metric), ("margin", margin), ("out", out)]
        flags = [f"--{name}={value}" for name, value in options if value]
        again = shlex.join(["bert-jax", "report", *map(str, folders), *flags])
        commands = study.command if study.command and not flags else f"{study.command}\n{again}".lstrip()
        blocks = list(document.whole(comparison, sentences, remarks, commands))
        for name, content in files(comparison, blocks, sentences):
            write_whole(folder / name, content)
        page = str(folder / "report.html")
        text += f"\n\nReport: {page}"
    arms = [arm_record(outcome) for outcome in comparison.outcomes]
    choice = primary.metric, primary.margin, list(primary.afterwards)
    return Report(text, study.question, " ".join(sentences), *choice, study.synthetic, arms, remarks, page)
