"""What each arm guesses for the same masked tokens, side by side."""

from collections.abc import Iterator

from bert_jax.reports.blocks import Block, Cell, Heading, Paragraph, Passage, Table
from bert_jax.reports.study import Study

MOST_ROWS = 3  # of each exam


def guess_cell(guess: str, truth: str) -> Cell:
    return Cell(f"{guess} ✓", "better") if guess == truth else Cell(guess)


def sample_blocks(study: Study) -> Iterator[Block]:
    """Rows are taken in the exam's order and from each arm's first seed, so that none is picked for its looks."""
    rows: dict[tuple[tuple[str, ...], tuple[int, ...]], dict[str, list[str]]] = {}
    for arm in study.arms:
        samples = [own for run in arm.finished[:1] for own in run.result.get("samples") or [] if own["targets"]]
        for sample in samples[:MOST_ROWS]:
            rows.setdefault((tuple(sample["tokens"]), tuple(sample["targets"])), {})[arm.name] = sample["guesses"]
    if rows:
        yield Heading("Sample predictions")
        yield Paragraph(
            "Rows of the exam, with the marked tokens masked, and the guesses of each arm's first seed.", "aside"
        )
    for (tokens, targets), guesses in rows.items():
        truths = [tokens[target] for target in targets]
        cells = [[Cell(name), *map(guess_cell, own, truths)] for name, own in guesses.items()]
        yield Passage(list(tokens), list(targets))
        yield Table(["arm", *(truth or " " for truth in truths)], cells)
