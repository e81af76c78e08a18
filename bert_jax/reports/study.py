"""Gathers runs into arms: as a sweep declares them, or by their configs."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from etils import epath

from bert_jax.config.schema import differences
from bert_jax.errors import UserError
from bert_jax.reports.runs import Run, read_fields, read_run

DATA = "data"  # stands beside the config's fields for the token store, which is known by its fingerprint


@dataclass(frozen=True)
class Arm:
    name: str
    settings: dict[str, Any]
    runs: list[Run]

    @property
    def started(self) -> list[Run]:
        return [run for run in self.runs if run.config]

    @property
    def finished(self) -> list[Run]:
        return [run for run in self.runs if run.result]

    def values(self, name: str) -> list[Any]:
        """The distinct values of a field among the runs; before any starts, what the arm declares."""
        declared = [self.settings[name]] if name in self.settings else []
        return list(dict.fromkeys(value_of(run, name) for run in self.started)) or declared


@dataclass(frozen=True)
class Study:
    """Arms to compare. The first is the baseline."""

    question: str
    command: str
    arms: list[Arm]
    sweep: epath.Path | None = None
    varied: list[str] = field(default_factory=list)
    repeats: list[Run] = field(default_factory=list)  # left out, because their arm already has their seed

    @property
    def started(self) -> list[Run]:
        return [run for arm in self.arms for run in arm.started]

    @property
    def synthetic(self) -> bool:
        return any(run.data["synthetic"] for run in self.started)

    @property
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
    arms = [
        Arm(arm["name"], arm["settings"], [read_run(folder / arm["folder"] / f"seed-{seed}", seed) for seed in seeds])
        for arm in plan["arms"]
    ]
    return Study(plan["question"] or question_about(plan["varied"]), plan["command"], arms, folder, plan["varied"])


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


def read_loose_runs(folders: Sequence[epath.Path], allow: Sequence[str]) -> Study:
    groups, repeats = group_runs([read_run(folder) for folder in folders])
    fields = differing_fields([group[0] for group in groups])
    arms = []
    for group in groups:
        settings = {name: value_of(group[0], name) for name in fields}
        name = ", ".join(f"{name}={value}" for name, value in settings.items())
        arms.append(Arm(name or group[0].folder.name, settings, group))
    command = shlex.join(["bert-jax", "report", *map(str, folders), *(f"--allow={name}" for name in allow)])
    return Study(question_about(fields), command, arms, repeats=repeats)


def read_study(folders: Sequence[epath.Path], allow: Sequence[str] = ()) -> Study:
    """One sweep folder, or any number of run folders."""
    distinct = list(dict.fromkeys(folders))
    if not distinct:
        raise UserError("Name a sweep folder, or one or more run folders, to report on.")
    sweeps = [folder for folder in distinct if (folder / "sweep.json").exists()]
    if sweeps and len(distinct) > 1:
        raise UserError(f"{sweeps[0]} is a sweep. Report on it alone, or name its runs: {sweeps[0]}/*/seed-*")
    return read_sweep(sweeps[0]) if sweeps else read_loose_runs(distinct, allow)
