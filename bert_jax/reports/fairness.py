"""Refuses comparisons in which an undeclared difference could pass for an effect."""

import shlex
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

from bert_jax.config.schema import FIELDS
from bert_jax.errors import UserError, suggest
from bert_jax.reports.runs import Run
from bert_jax.reports.study import DATA, Arm, Study, run_differences

STEPS = "train.steps"
# Loose runs declare nothing, so they may differ in anything but their text and how much of it they saw.
GUARDED = (DATA, "train.batch_size", STEPS)
# A sweep that varies one of these declares that its token stores differ.
STORE_FIELDS = {
    f"data.{name}"
    for name in (
        "source",
        "encoding",
        "language",
        "dictionary",
        "column",
        "tokenizer",
        "vocab_size",
        "lowercase",
        "held_out",
    )
}
LABELS = {DATA: "data (the text or its vocabulary)", STEPS: "steps completed"}


def steps(run: Run) -> int:
    return run.step if run.result else run.config[STEPS]


def observed_differences(first: Run, second: Run) -> dict[str, tuple[Any, Any]]:
    """Like `run_differences`, by the steps that were done. Equal epochs may fairly take unequal steps."""
    found = run_differences(first, second)
    as_planned = all(steps(run) == run.config[STEPS] for run in (first, second))
    found.pop(STEPS, None)
    equal_epochs = first.config["train.epochs"] == second.config["train.epochs"] > 0
    if steps(first) != steps(second) and not (equal_epochs and as_planned):
        found[STEPS] = (steps(first), steps(second))
    return found


def declared_fields(study: Study) -> set[str]:
    """The fields in which arms may differ, with those that follow from them."""
    if study.sweep is None:
        return set(FIELDS) - set(GUARDED)
    declared = set(study.varied)
    if declared & STORE_FIELDS:
        declared.add(DATA)
    if "train.epochs" in declared:
        declared.add(STEPS)
    return declared


def task_differences(study: Study) -> Iterator[tuple[str, Run, Run]]:
    """Each run that did a task otherwise than the first to do it, among arms that declare the same task settings."""
    first: dict[tuple[str, str], Run] = {}
    for arm in study.arms:
        declared = repr(sorted(item for item in arm.settings.items() if item[0].startswith("task.")))
        for run in arm.finished:
            for name, task in run.tasks.items():
                if task.metrics and first.setdefault((name, declared), run).tasks[name].fingerprint != task.fingerprint:
                    yield name, first[name, declared], run


def refusal(first: Run, second: Run, listed: str, names: Iterable[str]) -> UserError:
    return UserError(
        f"{first.folder} and {second.folder} differ in {listed}. That could pass for an effect. "
        f"To compare them anyway, run `bert-jax report` with {shlex.join(f'--allow={name}' for name in names)}."
    )


def refuse_differences(first: Run, second: Run, permitted: Collection[str]) -> None:
    found = {name: pair for name, pair in observed_differences(first, second).items() if name not in permitted}
    if found:
        listed = "; ".join(f"{LABELS.get(name, name)}, {one} against {other}" for name, (one, other) in found.items())
        raise refusal(first, second, listed, found)


def check_fairness(study: Study, allow: Sequence[str]) -> None:
    known = [DATA, *FIELDS, *(f"tasks/{name}" for name in study.task_names)]
    for name in allow:
        if name not in known:
            raise UserError(f"--allow={name} names no field. {suggest(name, known)}")
    for name, one, other in task_differences(study):
        if f"tasks/{name}" not in allow:
            raise refusal(one, other, f"the data or settings of the task {name}", [f"tasks/{name}"])
    started = [arm.started for arm in study.arms if arm.started]
    for first, *others in started:
        refuse_differences(started[0][0], first, {*allow, *declared_fields(study)})
        for run in others:
            refuse_differences(first, run, allow)


def exam_has_favourites(study: Study) -> bool:
    """Each exam paper flatters the arm that trained on its like."""
    return any(name.startswith(("mask.", "objective.", "data.format")) for name in study.differing)


def exam_of(run: Run) -> tuple[str, str, int, int]:
    """All that decides the exam's rows. The vocabulary comes first."""
    length = run.config["exam.length"] or run.config["data.length"]
    return run.data["vocabulary"], run.data["fingerprint"], length, run.config["exam.rows"]


def exam_mismatch(arm: Arm, baseline: Arm) -> str:
    """Why two arms' exam scores cannot be compared, or "" where they can."""
    exams = [exam_of(run) for run in (*arm.finished, *baseline.finished)]
    reasons = ("vocabulary", "text", "exam.length (which follows data.length unless it is set)", "exam.rows")
    return next((reason for index, reason in enumerate(reasons) if len({exam[index] for exam in exams}) > 1), "")
