"""The `sweep` command: plan, run what is left, report."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from etils import epath

from bert_jax.config.presets import Source
from bert_jax.console import say
from bert_jax.files import PathLike, to_path, write_record
from bert_jax.reports.build import Report, report
from bert_jax.reports.primary import find_metric
from bert_jax.reports.study import read_study
from bert_jax.sweeps.crew import Alone, Children, crew_for
from bert_jax.sweeps.experiment import Experiment, Settings
from bert_jax.sweeps.listing import Listing, list_runs
from bert_jax.sweeps.progress import Progress
from bert_jax.sweeps.record import merged_record
from bert_jax.sweeps.request import Request
from bert_jax.tasks.task import Task
from bert_jax.text.shares import parse_shard
from bert_jax.training.hosts import once
from bert_jax.training.workdir import require_folder


@dataclass(frozen=True)
class SweepReport(Report):
    failures: list[str]  # of this call; the arms show those of other shards too


def sweep(
    workdir: PathLike,
    experiment: PathLike | Experiment | None = None,
    config: Source | None = None,
    settings: Settings | None = None,
    vary: Mapping[str, Sequence[Any]] | None = None,
    seeds: int | None = None,
    cache_dir: PathLike | None = None,
    *,
    model: PathLike | None = None,
    tasks: Sequence[str | Task] | None = None,
    task_data: PathLike | None = None,
    task_seeds: int | None = None,
    task_settings: Settings | None = None,
    metric: str | None = None,
    margin: float | None = None,
    equal_flops: bool | None = None,
    learning_rates: Sequence[float | str] | None = None,
    shard: str = "0/1",
    devices_per_run: int | None = None,
    dry_run: bool = False,
) -> SweepReport | Listing:
    """Runs what is not finished yet, then reports. A run that fails is shown in the report, and spares the rest."""
    request = Request(
        workdir=workdir,
        experiment=experiment,
        config=config,
        settings=settings or {},
        vary=vary or {},
        seeds=seeds,
        cache_dir=cache_dir,
        model=model,
        tasks=tasks,
        task_data=task_data,
        task_seeds=task_seeds,
        task_settings=task_settings or {},
        metric=metric,
        margin=margin,
        equal_flops=equal_flops,
        learning_rates=learning_rates,
    )
    folder, part = to_path(workdir), parse_shard(shard)
    require_folder(folder)
    with crew_for(request, part, devices_per_run) as crew:
        state = once(crew.ask, "state")
        record = once(merged_record, folder, state.record)
        for notice in state.notices + _notices(state.record, record):
            say(notice)
        if dry_run:
            return list_runs(state, part, crew.ask("costs"), record["metric"])
        once(_update_record, folder, state.record)

        trials, runs = state.shard(*part)
        if finished := sum(not run.to_do for run in runs):
            say(f"{finished} of {len(runs)} runs have already finished.")
        with closing(Progress(trials + runs)) as progress:
            if trials:
                crew.do([trial for trial in trials if trial.to_do], progress)
                once(_update_record, folder, once(crew.ask, "state").record)
            crew.do([run for run in runs if run.to_do], progress)
        failures = [f"{run.title}: {failure}" for run in progress.runs.values() for failure in run.failures]
        return SweepReport(**vars(once(_settled_report, folder, crew)), failures=failures)


def _update_record(folder: epath.Path, planned: dict[str, Any]) -> dict[str, Any]:
    write_record(folder / "sweep.json", record := merged_record(folder, planned))
    return record


def _notices(planned: dict[str, Any], record: dict[str, Any]) -> list[str]:
    """How this plan departs from what the folder has declared."""
    notices = [
        f"This sweep first declared the {name} {record[name] or 'none'}, so {planned[name]} is marked as later."
        for name in ("metric", "margin")
        if planned[name] and planned[name] != record[name]
    ]
    if later := [task["name"] for task in planned["tasks"] if task["name"] not in record["planned_tasks"]]:
        notices.append(f"An answer that rests on {', '.join(later)}, which came after the plan, is marked as later.")
    if others := [task["name"] for task in record["tasks"] if task not in planned["tasks"]]:
        notices.append(f"The report keeps the earlier tasks {', '.join(others)}, but this command does not run them.")
    return notices


def _settled_report(folder: epath.Path, crew: Alone | Children) -> Report:
    """Starts again if another shard ends a run meanwhile, so that no file is last written from an older state."""

    def look() -> tuple[dict[str, Any], list[list[str]], set[epath.Path]]:
        state = crew.ask("state")
        failed = {*folder.glob("*/seed-*/failure.json"), *folder.glob("*/seed-*/tasks/*/failure.json")}
        return state.record, [run.to_do for run in state.runs], failed

    seen, now = None, look()
    while now != seen:
        planned = now[0]
        made = report(folder, **_later_choices(folder, planned, _update_record(folder, planned)))
        seen, now = now, look()
    return made


def _later_choices(folder: epath.Path, planned: dict[str, Any], record: dict[str, Any]) -> dict[str, Any]:
    later = {name: planned[name] for name in ("metric", "margin") if planned[name] and planned[name] != record[name]}
    if "metric" in later:  # one that no run has must not cost the sweep its report
        has_it = find_metric(read_study([folder]), later["metric"])
        later = {"metric": later["metric"], "margin": planned["margin"]} if has_it else {}
    return later
