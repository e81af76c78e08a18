"""From folders to a report: read, check, compare, write."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from bert_jax.files import PathLike, to_path, write_whole
from bert_jax.reports import document, prose
from bert_jax.reports.comparison import compare
from bert_jax.reports.curves import learning_curves
from bert_jax.reports.fairness import check_fairness
from bert_jax.reports.markdown import to_markdown
from bert_jax.reports.page import to_html
from bert_jax.reports.records import arm_record, to_csv
from bert_jax.reports.study import read_study
from bert_jax.reports.terminal import to_text


@dataclass(frozen=True)
class Report:
    text: str  # for the terminal
    question: str
    answer: str
    synthetic: bool
    arms: list[dict[str, Any]]
    notes: list[str]
    path: str | None  # of the page, where one was written

    def to_json(self) -> dict[str, Any]:
        names = ("question", "answer", "synthetic", "arms", "notes")
        return {name: getattr(self, name) for name in names} | {"report": self.path}


def report(*paths: PathLike, out: PathLike | None = None, allow: Sequence[str] = ()) -> Report:
    """Compares the arms of one sweep, finished or not, or any number of runs. The first is the baseline.

    Writes report.md, report.html, results.csv and curves.png into `out`, which defaults to the sweep's folder. For
    runs with no `out`, nothing is written. `allow` names fields, or "data", that may differ without being declared.
    """
    study = read_study([to_path(path) for path in paths], allow)
    check_fairness(study, allow)
    outcomes = compare(study.arms)
    answer, notes = prose.answer(study, outcomes), prose.notes(study, outcomes, allow)
    arms = [arm_record(outcome) for outcome in outcomes]
    summary = document.summary(study, outcomes, answer, notes)
    text, page = to_text(summary), None
    folder = to_path(out) if out else study.sweep
    if folder is not None:
        curves = learning_curves(study)
        blocks = [*summary, *document.details(study, outcomes, curves)]
        write_whole(folder / curves.file, curves.png)
        write_whole(folder / "results.csv", to_csv(arms))
        write_whole(folder / "report.md", to_markdown(blocks))
        write_whole(folder / "report.html", to_html(blocks, study.question))
        page = str(folder / "report.html")
        text += f"\n\nReport: {page}"
    return Report(text, study.question, answer, study.synthetic, arms, notes, page)
