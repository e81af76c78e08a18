"""The results for programs: JSON-ready objects, and CSV."""

import csv
import dataclasses
import io
from typing import Any

from bert_jax.config.schema import flatten
from bert_jax.files import inert
from bert_jax.reports.comparison import Comparison, Outcome, Score

COLUMNS = (
    *("arm", "metric", "mean", "low", "high", "difference", "difference_low", "difference_high", "p", "verdict"),
    *("p_equivalent", "detectable", "exploratory", "planned_verdict", "primary", "margin", "chosen_afterwards"),
    *("seeds", "pairs", "failed", "unfinished", "collapsed", "synthetic", "format", "step", "epochs", "tokens"),
    *("targets", "flops", "seconds", "task_seconds", "on_plateau"),
)


def score_record(score: Score) -> dict[str, Any]:
    record = dataclasses.asdict(score)
    return record.pop("value") | record | {"planned": score.planned and score_record(score.planned)}


def arm_record(outcome: Outcome) -> dict[str, Any]:
    arm = outcome.arm
    tasks = [(task, {"seed": run.seed, "task": name}) for run in arm.finished for name, task in run.tasks.items()]
    failed = [{"seed": run.seed, "error": run.error} for run in arm.runs if run.status == "failed"]
    return {
        "name": arm.name,
        "settings": arm.settings,
        "format": next(iter(arm.values("data.format")), None),
        "synthetic": any(run.data["synthetic"] for run in arm.started) if arm.started else None,
        "seeds": [run.seed for run in arm.finished],
        "failed": failed + [place | {"error": task.error} for task, place in tasks if task.error is not None],
        "unfinished": [run.seed for run in arm.runs if run.status in ("unfinished", "not started")],
        "collapsed": [place for task, place in tasks for collapsed in task.collapsed if collapsed],
        **outcome.cost,
        "on_plateau": outcome.on_plateau,
        "metrics": {name: score_record(score) for name, score in outcome.scores.items()},
    }


def to_csv(comparison: Comparison) -> str:
    """A row for each arm and metric. An arm with no scores still has one."""
    text, primary = io.StringIO(), comparison.primary
    writer = csv.writer(text)
    writer.writerow(COLUMNS)
    choice = {"primary": True, "margin": primary.margin, "chosen_afterwards": " ".join(primary.afterwards)}
    for arm in map(arm_record, comparison.outcomes):
        counts = {name: len(arm[name]) for name in ("seeds", "failed", "unfinished", "collapsed")}
        for metric, score in (arm["metrics"] or {"": {}}).items():
            row = arm | counts | {name.replace(".", "_"): value for name, value in flatten(score).items()}
            row |= {"arm": arm["name"], "metric": metric, "difference": row.get("difference_mean")}
            row |= choice if metric == primary.metric else {"primary": False}
            writer.writerow(inert(row.get(column)) for column in COLUMNS)
    return text.getvalue()
