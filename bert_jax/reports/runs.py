"""Reads one run folder, in whatever state it is."""

import json
import math
from dataclasses import dataclass, field
from typing import Any

from etils import epath

from bert_jax.config.schema import FIELDS, flatten
from bert_jax.errors import UserError
from bert_jax.files import read_record

COUNTERS = ("step", "epochs", "tokens", "targets", "flops", "seconds")
DEFAULTS: dict[str, Any] = {name: setting.default for name, setting in FIELDS.items()}
MOST_TRAINING_POINTS = 300  # a long run logs far more lines than a figure can show


@dataclass(frozen=True)
class TaskResult:
    """One downstream task, on one pre-trained model."""

    metric: str = ""  # its headline
    metrics: dict[str, float] = field(default_factory=dict)  # empty if it failed, or the model cannot have them
    fingerprint: str = ""
    seconds: float = 0.0
    collapsed: list[bool] = field(default_factory=list)  # for each fine-tuning seed
    notes: list[str] = field(default_factory=list)
    error: str | None = None
    probe: str = ""
    rate: float | None = None  # of fine-tuning
    answers: int = 0  # evaluation rows, over all fine-tuning seeds


@dataclass(frozen=True)
class Run:
    folder: epath.Path
    seed: int
    config: dict[str, Any] = field(default_factory=dict)  # flat; empty until the run starts
    data: dict[str, Any] = field(default_factory=dict)
    code: str = ""
    log: list[dict[str, Any]] = field(default_factory=list)
    result: dict[str, Any] = field(default_factory=dict)  # empty unless it finished with finite scores
    error: str | None = None
    tasks: dict[str, TaskResult] = field(default_factory=dict)  # without those that are pending
    scores: dict[str, float] = field(default_factory=dict)  # the exam's, and each task's as TASK/METRIC
    collapsed: frozenset[str] = frozenset()  # the tasks on which every fine-tuning did

    @property
    def status(self) -> str:
        if self.result:
            return "finished"
        if self.error is not None:
            return "failed"
        return "unfinished" if self.config else "not started"

    @property
    def step(self) -> int:
        """The last step that is known to be done."""
        return (self.result or (self.log[-1] if self.log else {})).get("step", 0)


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)


def read_fields(path: epath.Path, *required: str) -> dict[str, Any]:
    """A stored record that has the required keys, or {} where there is no file."""
    if not path.exists():
        return {}
    record = read_record(path)
    if missing := [key for key in required if key not in record]:
        raise UserError(f'{path} has no "{missing[0]}". Name a sweep folder, or folders of pre-training runs.')
    return record


def read_log(path: epath.Path) -> list[dict[str, Any]]:
    """Every exam line and an even sample of the others, by step."""
    lines = path.read_bytes().splitlines() if path.exists() else []
    stride = len(lines) // MOST_TRAINING_POINTS + 1
    by_step = {}
    for index, line in enumerate(lines):
        if index % stride == 0 or index >= len(lines) - 2 or b'"tune/' in line:
            try:
                point = json.loads(line)
                by_step[point["step"]] = point
            except (ValueError, KeyError, TypeError):
                continue  # a run that is writing, or was killed, leaves half a line
    return [by_step[step] for step in sorted(by_step)]


def read_task(folder: epath.Path) -> TaskResult | None:
    """None while it is pending."""
    result = read_fields(folder / "result.json", "metric", "metrics")
    if not result:
        failure = read_fields(folder / "failure.json", "error")
        return TaskResult(error=failure["error"]) if failure else None
    headline, scores = result["metric"], {name: x for name, x in result["metrics"].items() if is_number(x)}
    undefined = [name for name in result["metrics"] if name not in scores]
    notes = [*result.get("notes", []), *(f"{name} is not a number." for name in undefined)]
    collapsed = [bool(run.get("collapsed")) for run in result.get("runs", [])]
    if result["metrics"] and headline not in scores:
        return TaskResult(headline, collapsed=collapsed, error=f"diverged: {headline} is not a number")
    told = {name: result[name] for name in ("fingerprint", "seconds", "probe") if name in result}
    rate, answers = result.get("learning_rate"), result.get("rows", {}).get("eval", 0) * len(collapsed)
    return TaskResult(headline, scores, collapsed=collapsed, notes=notes, rate=rate, answers=answers, **told)


def read_tasks(folder: epath.Path) -> dict[str, TaskResult]:
    folders = sorted(folder.iterdir(), key=str) if folder.exists() else []
    return {path.name: task for path in folders if (task := read_task(path))}


def read_run(folder: epath.Path, seed: int | None = None) -> Run:
    """`seed` is the one that a sweep plans here, for a run that has no config yet."""
    # The result is written last, so reading it first never finds one without its config.
    if seed is None and (folder / "seed-0").exists():
        raise UserError(f"{folder} holds one arm's seeds or a fine-tuning. Name a sweep, or pre-training runs.")
    result = read_fields(folder / "result.json", *COUNTERS, "metrics")
    record = read_fields(folder / "config.json", "config", "data", "code")
    if not record and (result or seed is None):
        found = "has no config.json or sweep.json" if folder.exists() else "does not exist"
        raise UserError(f"{folder} {found}. Name the --workdir of a sweep, or of one or more runs.")
    error = None if result else read_fields(folder / "failure.json", "error").get("error")
    if broken := [name for name, value in result.get("metrics", {}).items() if not is_number(value)]:
        result, error = {}, f"diverged: {broken[0]} is not a number"
    if not record:
        return Run(folder, seed or 0, error=error)
    config = DEFAULTS | flatten(record["config"])
    if seed not in (None, config["seed"]):
        raise UserError(f"{folder} holds a run with seed {config['seed']}. Move it away, and run the sweep again.")
    log, tasks = read_log(folder / "metrics.jsonl"), read_tasks(folder / "tasks") if result else {}
    downstream = {f"{name}/{metric}": x for name, task in tasks.items() for metric, x in task.metrics.items()}
    scores = result.get("metrics", {}) | downstream
    collapsed = frozenset(name for name, task in tasks.items() if task.collapsed and all(task.collapsed))
    origin = config["seed"], config, record["data"], record["code"]
    return Run(folder, *origin, log, result, error, tasks, scores, collapsed)
