"""A config as users handle it: a locked `ConfigDict`, loaded from a preset or a file, with overrides."""

import dataclasses
import os
import runpy
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

from ml_collections import ConfigDict

from bert_jax.config.resolve import SENTENCE_FORMATS, moot_settings, parse
from bert_jax.config.schema import Config
from bert_jax.errors import UserError, suggest

Source: TypeAlias = str | os.PathLike[str] | ConfigDict


def default_config() -> ConfigDict:
    """BERT-base. Being locked, it refuses a misspelt field or a value of the wrong type."""
    return ConfigDict(dataclasses.asdict(Config())).lock()


def load_config(name: Source = "base", settings: Mapping[str, Any] | None = None) -> ConfigDict:
    """A size ("mini"), a recipe at a size ("electra:mini") or a Python file, with `settings` such as {"seed": 1}."""
    config = name if isinstance(name, ConfigDict) else from_file(*os.fspath(name).rsplit(":", 1))
    return override(config, settings or {})


def from_file(file: str, *size: Source) -> ConfigDict:
    with blamed_on(file):
        get_config = declaration("configs", file, "get_config")
        if size and not get_config.__code__.co_argcount:
            raise UserError(f"--config: {file} takes nothing after a colon. Write RECIPE:SIZE, as in bert:mini.")
        config = get_config(*size)
    if not isinstance(config, ConfigDict):
        raise UserError(f"{file}: get_config must return a config, such as bert_jax.load_config('mini').")
    return config


def override(config: ConfigDict, settings: Mapping[str, Any]) -> ConfigDict:
    """A copy with `settings` applied. What they make moot or impossible is cleared, unless they set that too."""
    values = {name: parse(name, value) for name, value in settings.items()}
    if values.get("train.steps") and values.get("train.epochs"):
        raise UserError("train.steps and train.epochs are both set. Give only one.")
    if values.get("train.steps"):
        values["train.epochs"] = 0.0
    if values.get("train.epochs"):
        values["train.steps"] = 0
    changed = ConfigDict(config.to_dict()).lock()
    changed.update_from_flattened_dict(values)
    was_moot = moot_settings(config)
    cleared = {name: neutral for name, (neutral, _) in moot_settings(changed).items() if name not in was_moot}
    if "objective.sentence" in values and config.data.format not in SENTENCE_FORMATS[values["objective.sentence"]]:
        cleared["data.format"] = "auto"
    changed.update_from_flattened_dict(cleared | values)
    return changed


def declarations(folder: str) -> Path:
    """configs/, experiments/ or launch/, which lie inside the package in a wheel, and beside it in a clone."""
    package = Path(__file__).parents[1]
    return (package if (package / folder).is_dir() else package.parent) / folder


def shipped(folder: str) -> dict[str, Path]:
    return {file.stem: file for file in sorted(declarations(folder).glob("*.py"))}


def is_shipped(config: Source) -> bool:
    return isinstance(config, str) and all(part in shipped("configs") for part in config.split(":"))


def size_for(width: int) -> str:
    """The preset whose way of training suits a model of this width."""
    sizes = {"toy": 64, "tiny": 128, "mini": 256, "small": 512, "base": 768}
    return next((size for size, widest in sizes.items() if width <= widest), "large")


def declaration(folder: str, name: str, member: str) -> Any:
    """`member` of a shipped file in configs/ or experiments/, or of the user's own Python file."""
    file = shipped(folder).get(name, name)
    if not os.path.isfile(file):
        raise UserError(f"'{name}' is neither a file nor one of the shipped {folder}. {suggest(name, shipped(folder))}")
    members = runpy.run_path(os.fspath(file))
    if member not in members:
        raise UserError(f"{name} does not define {member}. The files in {folder}/ are examples.")
    return members[member]


@contextmanager
def blamed_on(file: str) -> Iterator[None]:
    """Reports a failure inside a user's Python file by its line, instead of by a traceback."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file]
        place = f"{file}, line {frames[-1].lineno}" if frames else file
        raise UserError(f"{place}: {type(error).__name__}: {' '.join(str(error).split())}") from error
