"""A downstream task as a user declares it, and the settings that it is trained with."""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from bert_jax.config.presets import load_config
from bert_jax.config.resolve import parse, resolve, with_steps
from bert_jax.config.schema import FREE_OF_WEIGHTS, TASK_SETTINGS, Config, ModelConfig
from bert_jax.errors import UserError
from bert_jax.tasks.data.presets import OWN_FILES, PRESETS
from bert_jax.tasks.data.source import Files

MOST_SEEDS = 100


@dataclass(frozen=True)
class Task:
    task: str  # a preset such as sst2; classify, regress, tag or qa; in a sweep, also a probe
    data: str = ""
    train: str = ""
    eval: str = ""
    text_column: str = ""
    pair_column: str = ""
    label_column: str = ""
    frozen: bool = False
    layers: tuple[int, ...] = ()  # that a frozen head reads; by default the last four
    seeds: int = 1
    settings: Mapping[str, Any] = field(default_factory=dict)  # any of TASK_SETTINGS
    name: str = ""  # of its column in a report
    limit: int = 0  # of a probe in a sweep: its --limit

    def __post_init__(self) -> None:
        object.__setattr__(self, "settings", {name: parse(name, value) for name, value in self.settings.items()})
        object.__setattr__(self, "layers", tuple(self.layers))
        if foreign := [name for name in self.settings if name not in TASK_SETTINGS]:
            raise UserError(f"{foreign[0]} is no setting of fine-tuning. Choose from: {', '.join(TASK_SETTINGS)}.")
        if self.limit and self.task in PRESETS | OWN_FILES:
            raise UserError(f"Only a probe takes a limit, and {self.task} is fine-tuned. Set its train.steps instead.")
        if self.layers and not self.frozen:
            raise UserError("--layers chooses what a frozen head reads. Add --frozen, or leave it out.")
        if self.frozen and "train.layer_decay" in self.settings:
            raise UserError("train.layer_decay means nothing with --frozen, for no layer is trained. Leave it out.")
        if not 0 < self.seeds <= MOST_SEEDS:
            raise UserError(f"--seeds must be between 1 and {MOST_SEEDS} for a task, not {self.seeds}.")

    @property
    def files(self) -> Files:
        given = {name: str(getattr(self, name) or "") for name in Files.__dataclass_fields__ if name != "encoding"}
        return Files(**given, encoding=self.settings.get("data.encoding", "utf-8"))

    def config(self, kind: str, model: ModelConfig, longest_text: int, trained_length: int) -> Config:
        """Neither steps nor epochs are settled yet, unless the user set them: see `with_steps`."""
        # Narrow models need far higher rates: 3e-4 at width 128, against 3e-5 at 768. Other blocks start from weights
        # three times as large as BERT's, and need steps to match.
        at_base = 3e-5 if model.block == "bert" else 1e-4
        rate = 1e-3 if self.frozen else float(f"{at_base * (768 / model.width) ** 1.3:.1g}")
        defaults = {
            "data.source": self.task,
            "data.length": min(384 if kind == "qa" else 128, trained_length),
            "model.positions": 32768,  # out of the way: the model's own limit is checked below
            "model.dropout": model.dropout,
            "model.attention_dropout": model.attention_dropout,
            "train.batch_size": 32,
            "train.learning_rate": min(rate, 1e-3),
            "train.warmup": 0.1,
            "train.checkpoint_every": 5000,
        }
        config = resolve(load_config(load_config("base", defaults), self.settings))
        if config.data.length > longest_text:
            raise UserError(f"data.length={config.data.length} is more than this model's {longest_text} positions.")
        if model.share_layers and config.train.layer_decay != 1:
            raise UserError("train.layer_decay means nothing for a model whose layers are one. Leave it out.")
        free = {name: getattr(config.model, name) for name in FREE_OF_WEIGHTS}
        return dataclasses.replace(config, model=dataclasses.replace(model, **free))

    def with_steps(self, config: Config, steps_per_epoch: int) -> Config:
        """By default a small set gets more epochs, since a few dozen steps teach a new head nothing."""
        if not (self.settings.get("train.steps") or self.settings.get("train.epochs")):
            least, steps, most = (5, 2000, 50) if self.frozen else (3, 500, 20)
            epochs = min(most, max(least, math.ceil(steps / steps_per_epoch)))
            config = dataclasses.replace(config, train=dataclasses.replace(config.train, steps=0, epochs=epochs))
        return with_steps(config, steps_per_epoch)
