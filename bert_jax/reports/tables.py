"""The tables of scores."""

from collections.abc import Iterator, Sequence

from bert_jax.reports import metrics, statistics
from bert_jax.reports.blocks import Cell, Table
from bert_jax.reports.comparison import Comparison, Outcome, by_seed
from bert_jax.reports.fairness import exam_of
from bert_jax.reports.formatting import ABSENT, EXPLORATORY_MARK, PLATEAU_MARK, formatted, rough, with_interval
from bert_jax.reports.runs import is_number

BLANK = Cell("")


def number(text: str) -> Cell:
    return Cell(text, "number")


def arm_cell(outcome: Outcome) -> Cell:
    return Cell(f"{outcome.arm.name} {PLATEAU_MARK}" if outcome.on_plateau else outcome.arm.name)


def verdict_cell(comparison: Comparison, outcome: Outcome, name: str, planned: bool = False) -> Cell:
    score = outcome.scores.get(name)
    if outcome is comparison.baseline:
        return Cell("baseline", "aside")
    if score and planned:
        score = score.planned
    if not score or not score.verdict:
        return Cell(ABSENT, "aside")
    stuck = bool(outcome.on_plateau or comparison.baseline.on_plateau)
    marks = PLATEAU_MARK * stuck + EXPLORATORY_MARK * score.exploratory
    return Cell(f"{score.verdict} {marks}".strip(), "aside" if stuck else score.verdict)


def mean_cell(outcome: Outcome, name: str) -> Cell:
    """It says so when the mean lacks some of the seeds that the arm has finished."""
    if not (score := outcome.scores.get(name)):
        return number(ABSENT)
    return number(with_interval(score.value) + f" (n={score.seeds})" * (score.seeds < len(outcome.arm.finished)))


def full_cells(comparison: Comparison, outcome: Outcome, name: str) -> list[Cell]:
    """Under `full_header`."""
    score, mean = outcome.scores.get(name), mean_cell(outcome, name)
    planned = [verdict_cell(comparison, outcome, name, planned=True)] * comparison.is_exploratory(name)
    difference = with_interval(score.difference, signed=True) if score and outcome is not comparison.baseline else ""
    return [mean, number(difference), verdict_cell(comparison, outcome, name), *planned]


def full_header(comparison: Comparison, name: str) -> list[str]:
    return [name, "difference", "verdict", *["on planned seeds"] * comparison.is_exploratory(name)]


def brief_cells(comparison: Comparison, outcome: Outcome, names: Sequence[str]) -> Iterator[Cell]:
    """Each mean, with its verdict as a remark."""
    for name in names:
        verdict = verdict_cell(comparison, outcome, name)
        yield from (mean_cell(outcome, name), BLANK if verdict.text in (ABSENT, "baseline") else verdict)


def brief_header(names: Sequence[str]) -> list[str]:
    return [title for name in names for title in (name, "")]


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


def main_table(comparison: Comparison) -> Table:
    """The primary metric in full, then each task's headline."""
    first, others = comparison.headlines[:1], comparison.headlines[1:]
    header = ["arm", "seeds", *(title for name in first for title in full_header(comparison, name))]
    header += brief_header(others)
    rows = []
    for outcome in comparison.outcomes:
        done, planned = len(outcome.arm.finished), len(outcome.arm.runs)
        row = [arm_cell(outcome), number(str(done) if done == planned else f"{done}/{planned}")]
        row += [cell for name in first for cell in full_cells(comparison, outcome, name)]
        rows.append([*row, *brief_cells(comparison, outcome, others)])
    if comparison.primary.metric in metrics.TOKEN_LOSSES:
        for label, loss in reference_rows(comparison.outcomes):
            rows.append([Cell(label, "aside"), BLANK, number(loss), *[BLANK] * (len(header) - 3)])
    return Table(header, rows)


def exam_table(comparison: Comparison) -> Iterator[Table]:
    """The exam scores that most readers want, where the main table lacks them."""
    names = [name for name in comparison.metric_names if name in metrics.HEADLINES and name not in comparison.headlines]
    rows = [[arm_cell(outcome), *brief_cells(comparison, outcome, names)] for outcome in comparison.outcomes]
    if names:
        yield Table(["arm", *brief_header(names)], rows)


def metric_table(comparison: Comparison, names: Sequence[str]) -> Table:
    """Metrics in full, one under another."""
    exploratory, rows = comparison.is_exploratory(*names), []
    for name in names:
        having = [outcome for outcome in comparison.outcomes if name in outcome.scores]
        for outcome in having:
            score, cells = outcome.scores[name], full_cells(comparison, outcome, name)
            cells += [BLANK] * (3 + exploratory - len(cells))
            p = "<0.001" if score.p is not None and score.p < 0.001 else formatted(score.p, ".3f")
            cells += [number(p), number(rough(score.detectable))] if score.verdict else [BLANK, BLANK]
            rows.append([Cell(name) if outcome is having[0] else BLANK, arm_cell(outcome), *cells])
    header = ["score", "arm", "mean", "difference", "verdict", *["on planned seeds"] * exploratory, "p", "could show"]
    columns = 3 if set(names) <= set(metrics.REFERENCES) else len(header)
    return Table(header[:columns], [row[:columns] for row in rows])


def before_table(comparison: Comparison) -> Table:
    """The exam before and after, for runs that went on from a model."""
    rows = []
    for name in filter(metrics.HEADLINES.__contains__, comparison.metric_names):
        for outcome in comparison.outcomes:
            before = {run.seed: (run.result.get("metrics_before") or {}).get(name) for run in outcome.arm.finished}
            starts: dict = {seed: score for seed, score in before.items() if is_number(score)}
            if changes := statistics.paired_differences(by_seed(outcome.arm, name), starts):
                start = number(with_interval(statistics.estimate([*starts.values()])))
                change = number(with_interval(statistics.estimate(changes), signed=True))
                rows.append([Cell(name), arm_cell(outcome), start, mean_cell(outcome, name), change])
    return Table(["score", "arm", "before", "after", "change"], rows)


def published_table(comparison: Comparison) -> Table:
    """Our primary metric and the paper's figures, each with its difference from the baseline."""
    published, ours = comparison.study.published, {outcome.arm.name: outcome for outcome in comparison.outcomes}
    columns = list(dict.fromkeys(column for figures in published.values() for column in figures))
    baseline, names, rows = published.get(comparison.baseline.arm.name, {}), comparison.headlines[:1], []
    for arm in dict.fromkeys([*ours, *published]):
        row, figures = [Cell(arm)], published.get(arm, {})
        for name in names:
            score = ours[arm].scores.get(name) if arm in ours else None
            gain = Cell(with_interval(score.difference, signed=True), "aside") if score and score.difference else BLANK
            row += [number(formatted(score.value.mean if score else None, ".3f")), gain]
        for column in columns:
            paired = figures is not baseline and column in figures and column in baseline
            gain = Cell(f"{round(figures[column] - baseline[column], 6):+}", "aside") if paired else BLANK
            row += [number(formatted(figures.get(column), "")), gain]
        rows.append(row)
    titles = [*(f"ours: {name}" for name in names), *(f"paper: {column}" for column in columns)]
    return Table(["arm", *brief_header(titles)], rows)
