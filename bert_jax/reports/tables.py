"""The report's tables."""

from collections.abc import Sequence

from bert_jax.reports import metrics
from bert_jax.reports.blocks import Cell, Table
from bert_jax.reports.comparison import Outcome, metric_names
from bert_jax.reports.fairness import exam_of
from bert_jax.reports.formatting import ABSENT, abbreviated, formatted, with_interval
from bert_jax.reports.prose import PLATEAU_MARK
from bert_jax.reports.study import Arm, Study

HEADLINES_IN_A_TABLE = 3
BLANK = Cell("")


def number(text: str) -> Cell:
    return Cell(text, "number")


def arm_cell(outcome: Outcome) -> Cell:
    return Cell(f"{outcome.arm.name} {PLATEAU_MARK}" if outcome.on_plateau else outcome.arm.name)


def setting_cell(arm: Arm, name: str) -> Cell:
    return Cell(" or ".join(map(str, arm.values(name))) or ABSENT)


def score_cells(name: str, outcome: Outcome, baseline: Outcome) -> list[Cell]:
    """The mean, the difference and the verdict."""
    score = outcome.scores.get(name)
    if score is None:
        return [number(ABSENT), BLANK, BLANK]
    mean = number(with_interval(score.value))
    if name in metrics.REFERENCES:
        return [mean, BLANK, BLANK]
    if outcome is baseline:
        return [mean, BLANK, Cell("baseline", "aside")]
    verdict = Cell(score.verdict, score.verdict) if score.verdict else Cell(ABSENT, "aside")
    if score.verdict and (outcome.on_plateau or baseline.on_plateau):
        verdict = Cell(f"{score.verdict} {PLATEAU_MARK}", "aside")
    return [mean, number(with_interval(score.difference, signed=True)), verdict]


def reference_rows(outcomes: Sequence[Outcome]) -> list[tuple[str, str]]:
    """The label and loss of word frequencies and of guessing, once for each exam."""
    by_exam: dict[tuple, Outcome] = {}
    for outcome in outcomes:
        if outcome.scores:
            by_exam.setdefault(exam_of(outcome.arm.finished[0]), outcome)
    rows = []
    for outcome in by_exam.values():
        whose = f" ({outcome.arm.name})" if len(by_exam) > 1 else ""
        for name in ("unigram_loss", "uniform_loss"):
            if name in outcome.scores:
                rows.append((metrics.REFERENCES[name] + whose, f"{outcome.scores[name].value.mean:.3f}"))
    return rows


def main_table(outcomes: Sequence[Outcome], metric: str | None) -> Table:
    header = ["arm", *([metric, "difference", "verdict"] if metric else []), "seeds", "epochs", "tokens", "format"]
    rows = []
    for outcome in outcomes:
        arm, cost = outcome.arm, outcome.cost
        seeds = str(len(arm.runs)) if len(arm.finished) == len(arm.runs) else f"{len(arm.finished)}/{len(arm.runs)}"
        sizes = [number(text) for text in (seeds, abbreviated(cost["epochs"]), abbreviated(cost["tokens"]))]
        scores = score_cells(metric, outcome, outcomes[0]) if metric else []
        rows.append([arm_cell(outcome), *scores, *sizes, setting_cell(arm, "data.format")])
    if metric in metrics.TOKEN_LOSSES:
        for label, loss in reference_rows(outcomes):
            rows.append([Cell(label, "aside"), number(loss), *[BLANK] * (len(header) - 2)])
    return Table(header, rows)


def headline_tables(outcomes: Sequence[Outcome], primary: str | None) -> list[Table]:
    """The other scores that most readers want, a few to a table so that each fits a terminal."""
    wanted = [name for name in metric_names(outcomes) if name in metrics.HEADLINES or not metrics.is_from_exam(name)]
    names = [name for name in wanted if name != primary]
    tables = []
    for start in range(0, len(names), HEADLINES_IN_A_TABLE):
        shown = names[start : start + HEADLINES_IN_A_TABLE]
        rows = []
        for outcome in outcomes:
            row = [arm_cell(outcome)]
            for name in shown:
                mean, _, verdict = score_cells(name, outcome, outcomes[0])
                row += [mean, verdict]
            rows.append(row)
        tables.append(Table(["arm", *(title for name in shown for title in (name, ""))], rows))
    return tables


def metric_table(outcomes: Sequence[Outcome], names: Sequence[str]) -> Table:
    """Metrics in full, one under another."""
    rows = []
    for name in names:
        having = [outcome for outcome in outcomes if name in outcome.scores]
        for outcome in having:
            label = Cell(name) if outcome is having[0] else BLANK
            rows.append([label, arm_cell(outcome), *score_cells(name, outcome, outcomes[0])])
    return Table(["score", "arm", "mean", "difference", "verdict"], rows)


def settings_table(study: Study) -> Table:
    fields = study.differing
    rows = [[Cell(arm.name), *(setting_cell(arm, name) for name in fields)] for arm in study.arms]
    return Table(["arm", *fields], rows)


def cost_table(outcomes: Sequence[Outcome]) -> Table:
    rows = []
    for outcome in outcomes:
        cost = outcome.cost
        hours = None if cost["seconds"] is None else cost["seconds"] / 3600
        texts = [formatted(cost["step"], ",.0f"), abbreviated(cost["tokens"]), abbreviated(cost["targets"])]
        texts += [formatted(cost["flops"], ".2e"), abbreviated(hours), abbreviated(cost["tokens_per_second"])]
        rows.append([Cell(outcome.arm.name), *map(number, texts)])
    return Table(["arm", "steps", "tokens", "targets", "FLOPs", "hours", "tokens/s"], rows)


def runs_table(study: Study) -> Table:
    """The runs that have no score; and every run, where the code's version varies."""
    mixed_code = len({run.code for run in study.started}) > 1
    rows = [
        [Cell(arm.name), number(str(run.seed)), Cell(run.status), number(f"{run.step:,}"), Cell(run.code[:8] or ABSENT)]
        for arm in study.arms
        for run in arm.runs
        if mixed_code or not run.result
    ]
    return Table(["arm", "seed", "state", "last step", "code"], rows)
