"""The results for programs: JSON-ready objects, and CSV."""

import csv
import dataclasses
import io
from collections.abc import Sequence
from typing import Any

from bert_jax.reports.comparison import Outcome, Score

ARM_COLUMNS = ("synthetic", "format", "step", "epochs", "tokens", "targets", "flops", "seconds", "on_plateau")
SCORE_COLUMNS = ("mean", "low", "high", "difference", "difference_low", "difference_high", "p", "verdict")
COLUMNS = ("arm", "metric", *SCORE_COLUMNS, "seeds", "failed", "unfinished", *ARM_COLUMNS)


def score_record(score: Score) -> dict[str, Any]:
    difference = dataclasses.asdict(score.difference) if score.difference else None
    return dataclasses.asdict(score.value) | {"difference": difference, "p": score.p, "verdict": score.verdict}


def arm_record(outcome: Outcome) -> dict[str, Any]:
    arm = outcome.arm
    return {
        "name": arm.name,
        "settings": arm.settings,
        "format": next(iter(arm.values("data.format")), None),
        "synthetic": any(run.data["synthetic"] for run in arm.started) if arm.started else None,
        "seeds": [run.seed for run in arm.finished],
        "failed": [{"seed": run.seed, "error": run.error} for run in arm.runs if run.status == "failed"],
        "unfinished": [run.seed for run in arm.runs if run.status in ("unfinished", "not started")],
        **outcome.cost,
        "on_plateau": outcome.on_plateau,
        "metrics": {name: score_record(score) for name, score in outcome.scores.items()},
    }


def inert(value: Any) -> Any:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first."""
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value


def to_csv(arms: Sequence[dict[str, Any]]) -> str:
    """A row for each arm and metric. An arm with no scores still has one."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(COLUMNS)
    for arm in arms:
        counts = {name: len(arm[name]) for name in ("seeds", "failed", "unfinished")}
        for metric, score in (arm["metrics"] or {"": {}}).items():
            difference = score.get("difference") or {}
            row = arm | counts | score | {"arm": arm["name"], "metric": metric, "difference": difference.get("mean")}
            row |= {"difference_low": difference.get("low"), "difference_high": difference.get("high")}
            writer.writerow(inert(row.get(column)) for column in COLUMNS)
    return text.getvalue()
