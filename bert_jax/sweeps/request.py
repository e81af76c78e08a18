"""What a user asks of a sweep, and the command line that asks it again."""

import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ml_collections import ConfigDict

from bert_jax.config.presets import Source
from bert_jax.files import PathLike
from bert_jax.sweeps.experiment import Experiment, Settings, load_experiment
from bert_jax.tasks.task import Task


@dataclass(frozen=True)
class Request:
    """The flags that decide what a sweep's folder will hold. None leaves a choice to the experiment."""

    workdir: PathLike
    experiment: PathLike | Experiment | None = None
    config: Source | None = None
    settings: Settings = field(default_factory=dict)
    vary: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    seeds: int | None = None
    cache_dir: PathLike | None = None
    model: PathLike | None = None
    tasks: Sequence[str | Task] | None = None
    task_data: PathLike | None = None
    task_seeds: int | None = None
    task_settings: Settings = field(default_factory=dict)
    metric: str | None = None
    margin: float | None = None
    equal_flops: bool | None = None
    learning_rates: Sequence[float | str] | None = None

    def load_experiment(self) -> Experiment:
        if self.experiment is None:
            return Experiment(f"Does {' or '.join(self.vary)} matter?", {})
        if isinstance(self.experiment, Experiment):
            return self.experiment
        return load_experiment(os.fspath(self.experiment))

    def command(self, seeds: int) -> str:
        """Empty if a part of the sweep is a Python object."""
        parts = self.experiment, self.config, *(self.tasks or ())
        if any(isinstance(part, Experiment | ConfigDict | Task) for part in parts):
            return ""
        flags: list[tuple[str, Any]] = [(name, getattr(self, name)) for name in ("experiment", "model", "config")]
        flags += [(f"config.{name}", value) for name, value in self.settings.items()]
        flags += [("vary", f"{name}={_joined(values)}") for name, values in self.vary.items()]
        flags += [("tasks", _joined(self.tasks)), ("task_data", self.task_data), ("task_seeds", self.task_seeds)]
        flags += [("task_settings", _joined([f"{name}={x}" for name, x in self.task_settings.items()] or None))]
        flags += [(name, getattr(self, name)) for name in ("metric", "margin", "equal_flops")]
        flags += [("learning_rates", _joined(self.learning_rates)), ("seeds", seeds), ("workdir", self.workdir)]
        return shlex.join(["bert-jax", "sweep", *(f"--{name}={value}" for name, value in flags if value is not None)])


def _joined(values: Sequence[Any] | None) -> str | None:
    return None if values is None else ",".join(map(str, values))
