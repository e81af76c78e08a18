"""One downstream column: a task or a probe with its data, as it is checked, run and found finished."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from etils import epath

from bert_jax.batches.batcher import Batcher
from bert_jax.config.schema import ModelConfig
from bert_jax.errors import UserError
from bert_jax.files import read_record, write_record
from bert_jax.pretrained.model import Model
from bert_jax.tasks.data.load import Dataset
from bert_jax.tasks.finetune import Tuning, fingerprint
from bert_jax.tasks.task import MOST_SEEDS, Task
from bert_jax.training.devices import settled
from bert_jax.training.hosts import once


@dataclass(frozen=True)
class Column:
    task: Task
    data: Any  # a Dataset, or a loaded probe

    @property
    def name(self) -> str:
        return self.task.name

    @property
    def is_probe(self) -> bool:
        return not isinstance(self.data, Dataset)

    @property
    def fingerprint(self) -> str:
        return self.data.fingerprint if self.is_probe else fingerprint(self.task, self.data)

    def at_one_length(self, model: ModelConfig, trained_length: int) -> "Column":
        """By default each model reads as much of a text as it was trained on, so a longer arm would see more."""
        if self.is_probe or "data.length" in self.task.settings:
            return self
        length = self.task.config(self.data.kind, model, trained_length, trained_length).data.length
        return Column(dataclasses.replace(self.task, settings={**self.task.settings, "data.length": length}), self.data)

    def for_arm(self, fields: Mapping[str, Any], batcher: Batcher) -> "Column":
        """With the arm's own `frozen` and `layers`. Refuses what the arm's model could not do."""
        if self.is_probe:
            return self
        frozen = fields.get("frozen", self.task.frozen)
        layers = tuple(map(int, filter(None, fields.get("layers", "").split("/"))))
        task = dataclasses.replace(self.task, frozen=frozen, layers=layers or self.task.layers * frozen)
        shape = Model("Its model", "", batcher.config.model, batcher.vocabulary, "", batcher.vocabulary.size, {})
        shape.check_layers(task.layers)
        settled(task.config(self.data.kind, shape.config, shape.longest_text, batcher.config.data.length))
        return Column(task, self.data)

    def score(self, run: epath.Path) -> dict[str, float] | None:
        """Its headline once it is finished, or {} if the model can have none. Refuses another task's folder."""
        folder = self.folder(run)
        records = (folder / name for name in ("result.json", "probe.json" if self.is_probe else "column.json"))
        if not (held := next((read_record(path) for path in records if path.exists()), None)):
            return None
        if held["fingerprint"] != self.fingerprint:
            raise UserError(
                f"{folder} holds the task {self.name} with other examples or settings. Give this one another name, "
                f"or delete {run.parent.parent}/*/seed-*/tasks/{self.name} to run it again."
            )
        if "metrics" not in held or (not self.is_probe and len(held["runs"]) < self.task.seeds):
            return None
        return {self.name: held["metrics"][self.data.metric]} if self.data.metric in held["metrics"] else {}

    def folder(self, run: epath.Path) -> epath.Path:
        return run / "tasks" / self.name

    def run(self, model: Model, run: epath.Path, seed: int, label: str) -> None:
        folder = self.folder(run)
        if self.is_probe:
            self.data.run(model, folder)
        else:
            once(write_record, folder / "column.json", {"fingerprint": self.fingerprint})  # names unfinished work
            # Arms share fine-tuning seeds, but their runs do not: the luck of one would never show in an interval.
            offset = seed * MOST_SEEDS % 2**31
            Tuning(model, self.task, self.data, offset).run(folder, f"{label}, {self.name}", keeps_models=False)
