"""The tables that show whether a comparison is fair: what differs, what it cost, and what went wrong."""

from collections.abc import Iterator

from bert_jax.reports.blocks import Cell, Table
from bert_jax.reports.comparison import Comparison
from bert_jax.reports.formatting import ABSENT, abbreviated, formatted, time_unit
from bert_jax.reports.runs import Run, is_number
from bert_jax.reports.study import Arm, Study
from bert_jax.reports.tables import BLANK, number

MAIN_SETTINGS = (
    *("data.source", "data.length", "mask.rate", "mask.shares", "model.block", "model.layers", "model.width"),
    *("train.start_from", "train.batch_size", "train.optimizer", "train.learning_rate"),
)


def setting_text(arm: Arm, name: str) -> str:
    return " or ".join(map(str, arm.values(name))) or ABSENT


def settings_table(study: Study) -> Table:
    """What is not as in the baseline stands out."""

    def cell(arm: Arm, name: str) -> Cell:
        text = setting_text(arm, name)
        return Cell(text, "aside" if text == setting_text(study.arms[0], name) else "changed")

    if len(study.differing) > len(study.arms):  # whole recipes read better with the settings down the side
        rows = [[Cell(name), *(cell(arm, name) for arm in study.arms)] for name in study.differing]
        return Table(["setting", *(arm.name for arm in study.arms)], rows)
    rows = [[Cell(arm.name), *(cell(arm, name) for name in study.differing)] for arm in study.arms]
    return Table(["arm", *study.differing], rows)


def shared_setup(study: Study) -> str:
    """The main settings that all runs have in common."""
    first, *others = study.started
    shared = [name for name in MAIN_SETTINGS if all(run.config.get(name) == first.config.get(name) for run in others)]
    settings = ", ".join(f"{name}={first.config[name]}" for name in shared if first.config.get(name))
    text = f"All runs have {settings}." if settings else ""
    if all(run.data["fingerprint"] == first.data["fingerprint"] for run in others):
        corpus = "synthetic corpus" if study.synthetic else "corpus"
        text += f" The {corpus} has {abbreviated(first.data['tokens'])} tokens"
        text += f", in a vocabulary of {first.data['vocab_size']:,}."
    return text.strip()


def rates_table(study: Study) -> Table:
    """The tuning loss at each learning rate that was tried."""
    rates = sorted({rate for arm in study.arms for rate in arm.rates_tried})

    def cell(arm: Arm, rate: float) -> Cell:
        loss = arm.rates_tried.get(rate)
        return number(f"{loss:.3f}" if is_number(loss) else "diverged" if rate in arm.rates_tried else ABSENT)

    rows = []
    for arm in study.arms if rates else []:
        remark = Cell(f"the {arm.rate_at_an_end} tried", "worse") if arm.rate_at_an_end else BLANK
        rows.append([Cell(arm.name), number(formatted(arm.rate, "g")), remark, *(cell(arm, rate) for rate in rates)])
    return Table(["arm", "picked", "", *(f"loss at {rate:g}" for rate in rates)], rows)


def cost_table(comparison: Comparison) -> Table:
    longest = max(outcome.cost["seconds"] or 0 for outcome in comparison.outcomes)
    unit, size = time_unit(longest)
    clocks = {unit: "seconds"} | ({f"task {unit}": "task_seconds"} if comparison.study.task_names else {})
    rows = []
    for outcome in comparison.outcomes:
        cost = outcome.cost
        texts = [
            formatted(cost["step"], ",.0f"),
            *(abbreviated(cost[name]) for name in ("epochs", "tokens", "targets")),
        ]
        texts += [formatted(cost["flops"], ".2e")]
        texts += [abbreviated((seconds := cost[name]) and seconds / size) for name in clocks.values()]
        texts += [abbreviated(cost["tokens_per_second"])]
        rows.append([Cell(outcome.arm.name), Cell(setting_text(outcome.arm, "data.format")), *map(number, texts)])
    return Table(["arm", "format", "steps", "epochs", "tokens", "targets", "FLOPs", *clocks, "tokens/s"], rows)


def troubles(study: Study, run: Run) -> Iterator[str]:
    if not run.result:
        yield run.status if run.error is None else f"failed: {run.error}"
    for name in study.task_names if run.result else []:
        if not (task := run.tasks.get(name)):
            yield from [f"{name} is still to come"] * (name in study.tasks)
        elif task.error is not None:
            yield f"{name} failed: {task.error}"
        elif any(task.collapsed):
            yield f"{name} collapsed for {sum(task.collapsed)} of {len(task.collapsed)} fine-tuning seeds"


def runs_table(study: Study) -> Table:
    """The runs that lack a score or have a doubtful one; and every run, where the code's version varies."""
    mixed_code, rows = len({run.code for run in study.started}) > 1, []
    for arm in study.arms:
        for run in arm.runs:
            if (state := "; ".join(troubles(study, run))) or mixed_code:
                place = [Cell(arm.name), number(str(run.seed)), number(f"{run.step:,}")]
                rows.append([*place, Cell(run.code[:8] or ABSENT), Cell(state or run.status, "prose")])
    return Table(["arm", "seed", "last step", "code", "state"], rows)
