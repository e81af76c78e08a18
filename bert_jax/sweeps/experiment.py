"""An experiment, and the arms that it and `--vary` make of a config."""

import dataclasses
import functools
import itertools
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from bert_jax.config.presets import Source, blamed_on, declaration, from_file, load_config, override, shipped
from bert_jax.config.resolve import parse, resolve
from bert_jax.config.schema import DURATION, Config
from bert_jax.errors import UserError, suggest
from bert_jax.tasks.task import Task

Settings = Mapping[str, Any]  # such as {"mask.rate": 0.4}

MOST_RUNS = 10_000
TASK_FIELDS = ("task.frozen", "task.layers")


@dataclass(frozen=True)
class Experiment:
    question: str
    arms: Mapping[str, Settings]  # by name; besides settings, "recipe", "task.frozen" and "task.layers"
    settings: Settings = field(default_factory=dict)  # shared by all arms; the user's own come after these
    config: str = "mini"  # unless the user names another
    seeds: int = 3
    _: dataclasses.KW_ONLY
    baseline: str = ""  # by default the first arm
    tasks: Sequence[str | Task] = ()  # the downstream columns
    metric: str = ""  # the one that answers the question
    margin: float | None = None  # in that metric's units: arms within it are equivalent
    equal_flops: bool = False
    learning_rates: Sequence[float] = ()  # to pick each arm's from
    citation: str = ""
    published: Mapping[str, Mapping[str, float]] = field(default_factory=dict)  # arm -> the paper's column -> figure

    def __post_init__(self) -> None:
        forms = {
            'arms={"NAME": {"FIELD": value}}': _maps_to(self.arms, Mapping),
            'settings={"FIELD": value}': _maps_to(self.settings, object),
            "seeds=3": isinstance(self.seeds, int),
            'tasks=["NAME", Task(...)]': _lists(self.tasks, str | Task),
            "learning_rates=[1e-3, 3e-3]": _lists(self.learning_rates, int | float),
            'published={"ARM": {"COLUMN": 84.4}}': _maps_to(self.published, Mapping)
            and all(_maps_to(row, int | float) for row in self.published.values()),
            "text as its question, metric and citation": _lists([self.question, self.metric, self.citation], str),
        }
        if wrong := [form for form, is_kept in forms.items() if not is_kept]:
            raise UserError(f"An Experiment takes {wrong[0]}.")
        if self.baseline and self.baseline not in self.arms:
            raise UserError(f"The baseline '{self.baseline}' is not an arm. {suggest(self.baseline, self.arms)}")


def _maps_to(value: Any, kind: Any) -> bool:
    return isinstance(value, Mapping) and all(isinstance(x, kind) for x in value.values())


def _lists(value: Any, kind: Any) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(x, kind) for x in value)


class Arm(NamedTuple):
    name: str
    settings: Settings
    config: Config

    @property
    def task_fields(self) -> dict[str, Any]:
        """What it changes in every task."""
        return {name.removeprefix("task."): self.settings[name] for name in TASK_FIELDS if name in self.settings}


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
    baseline_first = dict(sorted(experiment.arms.items(), key=lambda arm: arm[0] != experiment.baseline))
    axes: list[Mapping[str, Settings]] = [baseline_first] if baseline_first else []
    for name, values in vary.items():
        labelled = {f"{name}={_parse(name, value)}": {name: value} for value in values}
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

    arms, sets_exam = [], False
    for parts in itertools.product(*(axis.items() for axis in axes)):
        name = ", ".join(str(label) for label, _ in parts)
        own = {key: value for _, part in parts for key, value in part.items()}
        start = shared(own.pop("recipe", None))
        try:
            changed = override(start, {key: value for key, value in own.items() if key not in TASK_FIELDS})
            arms.append(Arm(name, {key: _parse(key, own[key]) for key in own}, resolve(changed)))
        except UserError as error:
            raise UserError(f"Arm '{name}': {error}") from None
        sets_exam |= bool(changed.exam.length) or "exam.length" in own

    # Arms of different row lengths still sit one exam: the longest that all of them have trained for.
    if not sets_exam:
        shortest = min(arm.config.data.length for arm in arms)
        arms = [arm._replace(config=_with_exam_length(arm.config, shortest)) for arm in arms]
    return arms


def _parse(name: str, value: Any) -> Any:
    """Layers stay text, as "-2/-1", so that they fit in a flag, a name and a table."""
    if name not in TASK_FIELDS:
        return parse(name, value)
    text = "/".join(map(str, value)) if isinstance(value, list | tuple | range) else str(value).lower()
    if name == "task.frozen" and text in ("true", "false"):
        return text == "true"
    if name == "task.layers" and re.fullmatch(r"(-?[0-9]{1,3}(/-?[0-9]{1,3})*)?", text):
        return text
    raise UserError(f"{name} cannot be {value!r}. task.frozen is true or false, and task.layers is as in -2/-1.")


def _without_recipe(config: Source) -> Source:
    """ "electra:mini" gives "mini", and "electra" its default size. A user's own file is kept whole."""
    name, _, size = config.partition(":") if isinstance(config, str) else ("", "", "")
    if name not in shipped("configs"):
        return config
    default_size = declaration("configs", name, "get_config").__defaults__  # only a recipe has one
    return size or (default_size[0] if default_size else name)


def _refuse_overlaps(axes: list[Mapping[str, Settings]], settings: Settings) -> None:
    taken = set(settings)
    for axis in axes:
        names = {name for own in axis.values() for name in own}
        if "seed" in names:
            raise UserError("A seed is not an arm. Use --seeds to repeat every arm.")
        if both := sorted(taken & (names | DURATION if names & DURATION else names)):
            raise UserError(f"{both[0]} is one of the things that this sweep varies, so do not set it a second time.")
        taken |= names


def _with_exam_length(config: Config, length: int) -> Config:
    return dataclasses.replace(config, exam=dataclasses.replace(config.exam, length=length))
