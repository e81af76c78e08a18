"""Refuses a path that a TPU worker could not reach, or would lose with its slice."""

import os
import re
from collections.abc import Iterator

from bert_jax.errors import UserError
from bert_jax.launchers.job import Job

_FOLDERS = ("workdir", "cache_dir", "out")
_DATA = ("data.source", "data", "train", "eval", "task_data", "tasks")
_MODELS = ("model", "train.start_from", "data.tokenizer")


def require_reachable(job: Job) -> None:
    """Settings count wherever they were made: in a flag, a config file or an arm."""
    for name, value in _named(job):
        if name in _FOLDERS and not _in_bucket(value):
            raise UserError(f"{_shown(name, value)} is a local path, which is lost with the slice. Use gs://BUCKET/...")
        if (name in _DATA and not _is_remote_data(value)) or (name in _MODELS and not _is_remote_model(value)):
            raise UserError(
                f"{_shown(name, value)} is a local path, which the workers cannot read. "
                "Copy it to a bucket with `gcloud storage cp --recursive`, and name it as gs://BUCKET/..."
            )


def _named(job: Job) -> Iterator[tuple[str, str]]:
    for given in (job.flags, *job.settings):
        for name in (*_FOLDERS, *_DATA, *_MODELS):
            value = given.get(name)
            if value and isinstance(value, str) and (name, value) != ("data.tokenizer", "train"):
                parts = value.split(",") if name == "data.source" else [value]
                yield from ((name, part.strip()) for part in parts if part.strip())


def _shown(name: str, value: str) -> str:
    return f"{name}={value}" if "." in name else f"--{name}={value}"


def _in_bucket(path: str) -> bool:
    return bool(re.match(r"gs://[^/]", path))


def _is_remote_data(source: str) -> bool:
    if source.startswith("tfds:"):
        name = source.removeprefix("tfds:").partition("@")[0]
        return _in_bucket(name) or _is_name(name, r"\w[\w./:-]*")
    return source.startswith("builtin:") or _in_bucket(source)


def _is_remote_model(model: str) -> bool:
    return _in_bucket(model) or _is_name(model, r"\w[\w.-]*(/[\w.-]+)?")


def _is_name(name: str, pattern: str) -> bool:
    """Of a data set or a hub model. A folder of that name would win, here but not there."""
    return bool(re.fullmatch(pattern, name)) and not os.path.exists(name)
