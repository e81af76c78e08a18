"""Gathers runs into arms: as a sweep declares them, or by their configs."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from etils import epath

from bert_jax.config.schema import differences
from bert_jax.errors import UserError
from bert_jax.reports import metrics, statistics
from bert_jax.reports.runs import Run, read_fields, read_run

DATA = "data"  # stands beside the config's fields for the token store, which is known by its fingerprint


@dataclass(frozen=True)
class Arm:
    name: str
    settings: dict[str, Any]
    runs: list[Run]
    rate: float | None = None  # the learning rate, where it was picked from a list
    rates_tried: dict[float, float | None] = field(default_factory=dict)  # to its tuning loss; None diverged

    @property
    def started(self) -> list[Run]:
        return [run for run in self.runs if run.config]

    @property
    def finished(self) -> list[Run]:
        return [run for run in self.runs if run.result]

    @property
    def rate_at_an_end(self) -> str:
        """The end of its list that the learning rate was picked from, if either."""
        ends = {min(self.rates_tried): "lowest", max(self.rates_tried): "highest"} if len(self.rates_tried) > 1 else {}
        return ends.get(self.rate or 0, "")

    def values(self, name: str) -> list[Any]:
        """The distinct values of a field among the runs; before any starts, or for a task's, what is declared."""
        declared = [self.settings[name]] if name in self.settings else []
        found = (value_of(run, name) for run in self.started if name == DATA or name in run.config)
        return list(dict.fromkeys(found)) or declared


@dataclass(frozen=True)
class Study:
    """Arms to compare. The first is the baseline."""

    question: str
    command: str
    arms: list[Arm]
    sweep: epath.Path | None = None
    varied: list[str] = field(default_factory=list)
    repeats: list[Run] = field(default_factory=list)  # left out, because their arm already has their seed
    tasks: dict[str, str] = field(default_factory=dict)  # name to its headline score, such as sst2/accuracy
    metric: str = ""  # this and the rest are as a sweep declares them
    margin: float | None = None
    planned_seeds: list[int] | None = None
    planned_tasks: list[str] | None = None
    equal_flops: bool = False
    citation: str = ""
    published: dict[str, dict[str, float]] = field(default_factory=dict)

    @property
    def started(self) -> list[Run]:
        return [run for arm in self.arms for run in arm.started]

    @property
    def finished(self) -> list[Run]:
        return [run for arm in self.arms for run in arm.finished]

    @property
    def synthetic(self) -> bool:
        return any(run.data["synthetic"] for run in self.started)

    @property
    def task_names(self) -> list[str]:
        """The tasks that are declared or found."""
        return list(dict.fromkeys([*self.tasks, *(name for run in self.finished for name in run.tasks)]))

    @functools.cached_property
    def averaged(self) -> list[str]:
        """The scores in the mean of the tasks: the headlines that every arm can have, and that are better higher."""
        found = [pair for run in self.finished for pair in run.tasks.items()]
        barred = {name for name, task in found if not task.metrics and task.error is None}
        scores = [score for name, score in self.tasks.items() if name not in barred]
        return [score for score in scores if not metrics.lower_is_better(score)] if len(self.tasks) > 1 else []

    @functools.cached_property
    def differing(self) -> list[str]:
        """The fields that are declared or found to differ."""
        return list(dict.fromkeys([*self.varied, *differing_fields(self.started)]))


def value_of(run: Run, name: str) -> Any:
    return run.data["fingerprint"][:12] if name == DATA else run.config.get(name)


def run_differences(first: Run, second: Run) -> dict[str, tuple[Any, Any]]:
    """All that sets two started runs apart, other than the seed."""
    found = differences(first.config, second.config)
    found.pop("seed", None)
    if first.data["fingerprint"] != second.data["fingerprint"]:
        found[DATA] = (value_of(first, DATA), value_of(second, DATA))
    return found


def differing_fields(runs: Sequence[Run]) -> list[str]:
    return list(dict.fromkeys(name for run in runs[1:] for name in run_differences(runs[0], run)))


def question_about(fields: Sequence[str]) -> str:
    return f"What is the effect of {', '.join(fields)}?" if fields else "How does this configuration score?"


def read_sweep(folder: epath.Path) -> Study:
    plan = read_fields(folder / "sweep.json", "question", "command", "seeds", "varied", "arms")
    seeds = list(dict.fromkeys(plan["seeds"]))
    arms = []
    for arm in plan["arms"]:
        runs = [read_run(folder / arm["folder"] / f"seed-{seed}", seed) for seed in seeds]
        rates = arm.get("learning_rates") or {}
        tried = {trial["rate"]: trial["loss"] for trial in rates.get("tried", [])}
        arms.append(Arm(arm["name"], arm["settings"], runs, rates.get("chosen"), tried))
    tasks = {task["name"]: f"{task['name']}/{task['metric']}" for task in plan.get("tasks", [])}
    optional = ("metric", "margin", "planned_seeds", "equal_flops", "citation", "published")
    declared = {key: plan[key] for key in optional if plan.get(key)}
    declared["planned_tasks"] = plan.get("planned_tasks")  # an empty list is a plan too
    question = plan["question"] or question_about(plan["varied"])
    return Study(question, plan["command"], arms, folder, plan["varied"], tasks=tasks, **declared)


def group_runs(runs: Sequence[Run]) -> tuple[list[list[Run]], list[Run]]:
    """Groups runs that differ only in seed. Of two with one seed the first counts, unless only the second finished."""
    groups: list[list[Run]] = []
    for run in runs:
        if group := next((group for group in groups if not run_differences(group[0], run)), None):
            group.append(run)
        else:
            groups.append([run])
    kept, repeats = [], []
    for group in groups:
        by_seed: dict[int, Run] = {}
        for run in sorted(group, key=lambda run: not run.result):
            if by_seed.setdefault(run.seed, run) is not run:
                repeats.append(run)
        kept.append([by_seed[seed] for seed in sorted(by_seed)])
    return kept, repeats


def read_loose_runs(folders: Sequence[epath.Path]) -> Study:
    groups, repeats = group_runs([read_run(folder) for folder in folders])
    fields = differing_fields([group[0] for group in groups])
    arms = []
    for group in groups:
        settings = {name: value_of(group[0], name) for name in fields}
        name = ", ".join(f"{name}={value}" for name, value in settings.items())
        arms.append(Arm(name or group[0].folder.name, settings, group))
    return Study(question_about(fields), "", arms, repeats=repeats)


def with_tasks(study: Study) -> Study:
    """Where no task is declared, takes those that the runs hold. A run that has them all gains their mean."""
    found = {name: f"{name}/{task.metric}" for run in study.finished for name, task in run.tasks.items() if task.metric}
    study = replace(study, tasks=study.tasks or found)

    def with_mean(run: Run) -> Run:
        if not study.averaged or not all(name in run.scores for name in study.averaged):
            return run
        mean = statistics.mean([run.scores[name] for name in study.averaged])
        is_collapsed = run.collapsed.issuperset(map(metrics.task_of, study.averaged))
        collapsed = run.collapsed.union([metrics.task_of(metrics.TASK_MEAN)] * is_collapsed)
        return replace(run, scores=run.scores | {metrics.TASK_MEAN: mean}, collapsed=collapsed)

    return replace(study, arms=[replace(arm, runs=list(map(with_mean, arm.runs))) for arm in study.arms])


def as_planned(study: Study) -> Study:
    """Without the tasks that were added once a score had been seen."""
    if study.planned_tasks is None or set(study.task_names) <= set(study.planned_tasks):
        return study
    planned = {"", *study.planned_tasks}

    def of_planned(by_task: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in by_task.items() if name in planned}

    def without_later(run: Run) -> Run:
        scores = {name: score for name, score in run.scores.items() if metrics.task_of(name) in planned}
        return replace(run, tasks=of_planned(run.tasks), scores=scores, collapsed=run.collapsed & planned)

    arms = [replace(arm, runs=list(map(without_later, arm.runs))) for arm in study.arms]
    return with_tasks(replace(study, tasks=of_planned(study.tasks), arms=arms))


def read_study(folders: Sequence[epath.Path]) -> Study:
    """One sweep folder, or any number of run folders."""
    distinct = list(dict.fromkeys(folders))
    if not distinct:
        raise UserError("Name a sweep folder, or one or more run folders, to report on.")
    sweeps = [folder for folder in distinct if (folder / "sweep.json").exists()]
    if sweeps and len(distinct) > 1:
        raise UserError(f"{sweeps[0]} is a sweep. Report on it alone, or name its runs: {sweeps[0]}/*/seed-*")
    return with_tasks(read_sweep(sweeps[0]) if sweeps else read_loose_runs(distinct))
