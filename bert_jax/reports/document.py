"""What the report says, in order, as blocks that every renderer can draw."""

from collections.abc import Iterator, Sequence

from bert_jax.reports import metrics, tables
from bert_jax.reports.blocks import Block, Bullets, Code, Heading, Image, Paragraph
from bert_jax.reports.comparison import Outcome, metric_names, primary_metric
from bert_jax.reports.formatting import abbreviated
from bert_jax.reports.study import Study

METHOD = (
    "Means over seeds, ± the 95% t interval. Differences are from the baseline, paired by seed. Verdicts use Holm's "
    "correction across arms, and need two seeds. Inconclusive does not mean equal."
)


def summary(study: Study, outcomes: Sequence[Outcome], answer: str, notes: list[str]) -> list[Block]:
    """The top of the page, and all that the terminal prints."""
    metric = primary_metric(outcomes)
    blocks: list[Block] = [
        Heading(study.question, level=1),
        Paragraph(answer, "answer"),
        tables.main_table(outcomes, metric),
        *tables.headline_tables(outcomes, metric),
    ]
    if metric:
        blocks.append(Paragraph(METHOD, "aside"))
    if notes:
        blocks += [Heading("Notes"), Bullets(notes)]
    return blocks


def shared_setup(study: Study) -> str:
    """The main settings that all runs have in common."""
    names = ["data.source", "data.length", "mask.rate", "mask.shares", "model.block", "model.layers", "model.width"]
    names += ["train.batch_size", "train.optimizer", "train.learning_rate"]
    first, *others = study.started
    shared = [name for name in names if all(run.config[name] == first.config[name] for run in others)]
    text = f"All runs have {', '.join(f'{name}={first.config[name]}' for name in shared)}." if shared else ""
    if all(run.data["fingerprint"] == first.data["fingerprint"] for run in others):
        corpus = "synthetic corpus" if study.synthetic else "corpus"
        text += f" The {corpus} has {abbreviated(first.data['tokens'])} tokens"
        text += f", in a vocabulary of {first.data['vocab_size']:,}."
    return text.strip()


def all_scores(outcomes: Sequence[Outcome]) -> Iterator[Block]:
    by_paper: dict[str, list[str]] = {}
    for name in metric_names(outcomes):
        paper = "references, which need no model" if name in metrics.REFERENCES else metrics.describe(name)
        by_paper.setdefault(paper or "other scores", []).append(name)
    if by_paper:
        yield Heading("All scores")
        yield Paragraph("The exam is on held-out documents. A loss is better lower, any other score higher.", "aside")
    for paper, names in by_paper.items():
        yield Heading(paper[0].upper() + paper[1:], level=3)
        yield tables.metric_table(outcomes, names)


def details(study: Study, outcomes: Sequence[Outcome], curves: Image) -> Iterator[Block]:
    yield from (Heading("Learning curves"), curves, Paragraph(curves.description, "aside"))
    yield Heading("How the arms differ" if study.differing else "Settings")
    if study.differing:
        yield tables.settings_table(study)
    if study.started:
        yield Paragraph(shared_setup(study), "aside")
    yield from (Heading("Cost of one run"), tables.cost_table(outcomes))
    if (runs := tables.runs_table(study)).rows:
        yield from (Heading("Runs to check"), runs)
    yield from all_scores(outcomes)
    yield from (Heading("To reproduce"), Code(study.command))
