"""What the report says, in order, as blocks that every renderer can draw."""

from collections.abc import Iterable, Iterator

from bert_jax.reports import accounts, curves, effects, metrics, tables
from bert_jax.reports.blocks import Block, Bullets, Code, Fold, Heading, Paragraph, Table
from bert_jax.reports.comparison import Comparison
from bert_jax.reports.formatting import listed
from bert_jax.reports.samples import sample_blocks

EXAM = (
    "Exam scores are from held-out documents. Each exam paper flatters the arm that trained on its like, so they are "
    "diagnostic."
)


def method(comparison: Comparison) -> str:
    study, margin = comparison.study, comparison.primary.margin
    text = "Means over pre-training seeds, ± the 95% t interval. Differences are from the baseline, paired by seed. "
    text += "Verdicts use Holm's correction across arms, and need two seeds."
    if margin:
        text += f" Equivalent means that the difference in {comparison.primary.metric} is within ±{margin:g}."
    if study.averaged:
        text += f" {metrics.TASK_MEAN} is the mean of {listed(study.averaged)}"
        others = [name for name in study.tasks.values() if name not in study.averaged]
        text += f", without {listed(others)}, which an arm cannot have or is better lower." if others else "."
    return text


def opening(comparison: Comparison, answer: list[str]) -> Iterator[Block]:
    yield from (Heading(comparison.study.question, level=1), Paragraph(answer[0], "answer"))
    if answer[1:]:
        yield Bullets(answer[1:], "caveats")


def results(comparison: Comparison) -> Iterator[Block]:
    yield tables.main_table(comparison)
    if comparison.primary.metric:
        yield Paragraph(method(comparison), "aside")


def exam(comparison: Comparison) -> Iterator[Block]:
    yield from tables.exam_table(comparison)
    if any(map(metrics.is_from_exam, comparison.metric_names)):
        yield Paragraph(EXAM, "aside")


def section(title: str, blocks: Iterable[Block], aside: str = "") -> Iterator[Block]:
    """Nothing, where there is nothing to show."""
    empty = (Bullets([]), Paragraph("", "aside"))
    if shown := [block for block in blocks if block not in empty and not (isinstance(block, Table) and not block.rows)]:
        yield from (Heading(title), *[Paragraph(aside, "aside")] * bool(aside), *shown)


def summary(comparison: Comparison, answer: list[str], notes: list[str]) -> Iterator[Block]:
    """What the terminal prints."""
    yield from opening(comparison, answer)
    yield from results(comparison)
    yield from exam(comparison)
    yield from section("Before and after training", [tables.before_table(comparison)])
    yield from section("Cost of one run", [accounts.cost_table(comparison)])
    yield from section("Notes", [Bullets(notes)])


def all_scores(comparison: Comparison) -> Iterator[Fold]:
    groups: dict[str, list[str]] = {}
    for name in comparison.metric_names:
        groups.setdefault(metrics.describe(name), []).append(name)
    for title, names in groups.items():
        yield Fold(title, tables.metric_table(comparison, names))


def whole(comparison: Comparison, answer: list[str], notes: list[str], commands: str) -> Iterator[Block]:
    study = comparison.study
    yield from opening(comparison, answer)
    yield from effects.forest_figures(comparison)
    yield from section("Scores", results(comparison))
    yield from section("Notes", [Bullets(notes)])
    yield from section(f"Score by {listed(effects.varied_axes(study))}", effects.response_figures(comparison))
    yield from section("The exam", exam(comparison))
    yield from section("Before and after training", [tables.before_table(comparison)])
    yield from section("Learning curves", curves.curve_figures(study))
    yield from section("Accuracy by position", curves.position_figures(study))
    yield from sample_blocks(study)
    yield from section(
        "Beside the paper's figures",
        [tables.published_table(comparison)] if study.published else [],
        f"{study.citation or 'The paper'}. Its figures are on another scale, from other models, text and budgets: "
        "compare the directions of the differences, not their sizes.",
    )
    if study.citation and not study.published:
        yield from section("Source", [Paragraph(study.citation)])
    setup = [Paragraph(accounts.shared_setup(study), "aside")] if study.started else []
    if study.differing:
        yield from section("How the arms differ", [accounts.settings_table(study), *setup])
    else:
        yield from section("Settings", setup)
    yield from section(
        "Learning rates",
        [accounts.rates_table(study)],
        "Each arm's rate was picked by loss on the exam's tuning half, which no score above is from.",
    )
    yield from section("Cost of one run", [accounts.cost_table(comparison)])
    yield from section("Runs to check", [accounts.runs_table(study)])
    yield from section(
        "All scores",
        all_scores(comparison),
        'A loss or mse is better lower, any other score higher. p is after Holm\'s correction. "Could show" is the '
        "true difference that these seeds would find four times in five. Each score is corrected alone, so among "
        "many some false verdicts are to be expected.",
    )
    yield from section("To reproduce", [Code(commands)])
