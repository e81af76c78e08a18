"""A config as users handle it: a locked `ConfigDict`, loaded from a preset or a file, with overrides."""

import dataclasses
import importlib
import os
import pkgutil
import runpy
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from ml_collections import ConfigDict

from bert_jax.config.resolve import moot_settings, parse
from bert_jax.config.schema import Config
from bert_jax.errors import UserError, suggest


def default_config() -> ConfigDict:
    """BERT-base. Being locked, it refuses a misspelt field or a value of the wrong type."""
    return ConfigDict(dataclasses.asdict(Config())).lock()


def load_config(name: str | os.PathLike[str] = "base", settings: Mapping[str, Any] | None = None) -> ConfigDict:
    """A size ("mini"), a recipe at a size ("electra:mini") or a Python file, with `settings` such as {"seed": 1}."""
    file, *size = os.fspath(name).rsplit(":", 1)
    with blamed_on(os.fspath(name)):
        get_config = declaration("configs", file, "get_config")
        if size and not get_config.__code__.co_argcount:
            raise UserError(f"--config={name}: {file} takes nothing after a colon. Write RECIPE:SIZE, as in bert:mini.")
        config = get_config(*size)
    if not isinstance(config, ConfigDict):
        raise UserError(f"{file}: get_config must return a config, such as bert_jax.load_config('mini').")
    return override(config, settings or {})


def override(config: ConfigDict, settings: Mapping[str, Any]) -> ConfigDict:
    """A copy with `settings` applied. What they make moot is cleared, unless they set that too."""
    values = {name: parse(name, value) for name, value in settings.items()}
    if values.get("train.steps") and values.get("train.epochs"):
        raise UserError("train.steps and train.epochs are both set. Give only one.")
    if values.get("train.steps"):
        values["train.epochs"] = 0.0
    changed = ConfigDict(config.to_dict()).lock()
    changed.update_from_flattened_dict(values)
    was_moot = moot_settings(config)
    for name, (neutral, _) in moot_settings(changed).items():
        if name not in was_moot and name not in values:
            changed[name] = neutral
    return changed


def shipped(folder: str) -> list[str]:
    """The names in configs/ or experiments/."""
    return [module.name for module in pkgutil.iter_modules(importlib.import_module(f"bert_jax.{folder}").__path__)]


def declaration(folder: str, name: str, member: str) -> Any:
    """`member` of a shipped file in configs/ or experiments/, or of the user's own Python file."""
    if name in shipped(folder):
        members = vars(importlib.import_module(f"bert_jax.{folder}.{name}"))
    elif os.path.isfile(name):
        members = runpy.run_path(name)
    else:
        raise UserError(f"'{name}' is neither a file nor one of the shipped {folder}. {suggest(name, shipped(folder))}")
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
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if file.startswith(frame.filename)]
        place = f"{frames[-1].filename}, line {frames[-1].lineno}" if frames else file
        raise UserError(f"{place}: {type(error).__name__}: {' '.join(str(error).split())}") from error
