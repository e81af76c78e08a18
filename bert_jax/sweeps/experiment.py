"""An experiment, and the arms that it and `--vary` make of a config."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from bert_jax.config.presets import Source, blamed_on, declaration, from_file, load_config, override, shipped
from bert_jax.config.resolve import parse, resolve
from bert_jax.config.schema import Config
from bert_jax.errors import UserError

Settings = Mapping[str, Any]  # such as {"mask.rate": 0.4}

MOST_RUNS = 10_000


@dataclass(frozen=True)
class Experiment:
    question: str
    arms: Mapping[str, Settings]  # by name, baseline first; the key "recipe" starts an arm from that recipe
    settings: Settings = field(default_factory=dict)  # shared by all arms; the user's own come after these
    config: str = "mini"  # unless the user names another
    seeds: int = 3

    def __post_init__(self) -> None:
        parts = [self.settings, *self.arms.values()] if isinstance(self.arms, Mapping) else [self.arms]
        if not all(isinstance(part, Mapping) for part in parts) or not isinstance(self.seeds, int):
            raise UserError('An Experiment takes arms={"NAME": {"FIELD": value}}, settings={"FIELD": value}, seeds=3.')


class Arm(NamedTuple):
    name: str
    settings: Settings
    config: Config


def load_experiment(name: str) -> Experiment:
    """A shipped experiment, or the `EXPERIMENT` of a Python file."""
    with blamed_on(name):
        experiment = declaration("experiments", name, "EXPERIMENT")
    if not isinstance(experiment, Experiment):
        raise UserError(f"{name}: EXPERIMENT must be a bert_jax.Experiment.")
    return experiment


def plan_arms(
    experiment: Experiment, config: Source, settings: Settings, vary: Mapping[str, Sequence[Any]]
) -> list[Arm]:
    """The experiment's arms, crossed with every axis of `vary`. Each is checked before any is run."""
    axes = [experiment.arms] if experiment.arms else []
    for name, values in vary.items():
        labelled = {f"{name}={parse(name, value)}": {name: value} for value in values}
        if len(labelled) < len(values) or not values:
            raise UserError(f"--vary={name} repeats a value or has none. List each value once.")
        axes.append(labelled)
    _refuse_overlaps(axes, settings)
    if not axes:
        raise UserError("A sweep needs arms. Give an --experiment that has some, or --vary=FIELD=BASELINE,OTHER.")
    if math.prod(map(len, axes)) > MOST_RUNS:
        raise UserError(f"This sweep has {math.prod(map(len, axes)):,} arms, and the limit is {MOST_RUNS:,} runs.")

    @functools.cache
    def shared(recipe: str | None) -> ConfigDict:
        start = from_file(recipe, _without_recipe(config)) if recipe else config
        return override(load_config(start, experiment.settings), settings)

    arms = []
    for parts in itertools.product(*(axis.items() for axis in axes)):
        name = ", ".join(str(label) for label, _ in parts)
        own = {key: value for _, part in parts for key, value in part.items()}
        start = shared(own.pop("recipe", None))
        try:
            arms.append(Arm(name, {key: parse(key, own[key]) for key in own}, resolve(override(start, own))))
        except UserError as error:
            raise UserError(f"Arm '{name}': {error}") from None

    # Arms of different row lengths still sit one exam: the longest that all of them have trained for.
    if not start.exam.length and not any("exam.length" in arm.settings for arm in arms):
        shortest = min(arm.config.data.length for arm in arms)
        arms = [arm._replace(config=_with_exam_length(arm.config, shortest)) for arm in arms]
    return arms


def _without_recipe(config: Source) -> Source:
    """ "electra:mini" gives "mini". A user's own file is kept whole."""
    recipe, _, size = config.partition(":") if isinstance(config, str) else ("", "", "")
    return size if size and recipe in shipped("configs") else config


def _refuse_overlaps(axes: list[Mapping[str, Settings]], settings: Settings) -> None:
    duration = {"train.steps", "train.epochs"}  # one setting in two units
    taken = set(settings)
    for axis in axes:
        names = {name for own in axis.values() for name in own}
        if "seed" in names:
            raise UserError("A seed is not an arm. Use --seeds to repeat every arm.")
        if both := sorted(taken & (names | duration if names & duration else names)):
            raise UserError(f"{both[0]} is one of the things that this sweep varies, so do not set it a second time.")
        taken |= names


def _with_exam_length(config: Config, length: int) -> Config:
    return dataclasses.replace(config, exam=dataclasses.replace(config.exam, length=length))
