"""What every job's folder needs: a lock, a record of the code, and a record of failure."""

import functools
import hashlib
import importlib.metadata
import os
import pathlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import filelock
from etils import epath

import bert_jax
from bert_jax.errors import UserError
from bert_jax.files import is_local, write_record
from bert_jax.training.hosts import is_first_host, once

_LIBRARIES = ("jax", "flax", "optax", "orbax-checkpoint", "grain", "numpy", "tokenizers", "sentencex")
_OUTPUTS = ("sweep.json", "result.json", "metrics.jsonl", "checkpoints", "tokenizer", "seed-0")


def require_folder(workdir: epath.Path) -> None:
    for path in (workdir, *workdir.parents) if is_local(workdir) else (workdir,):
        if path.exists() and not path.is_dir():
            raise UserError(f"--workdir: {path} is a file. Name a folder.")


def require_unused(workdir: epath.Path) -> None:
    """For a folder without a config.json, which may hold the user's own files but none that a job would write."""
    if found := [name for name in _OUTPUTS if (workdir / name).exists()]:
        raise UserError(f"{workdir} holds {found[0]} but is not a run. Use another --workdir.")


@functools.cache
def provenance() -> dict[str, Any]:
    sources = sorted(pathlib.Path(bert_jax.__file__).parent.rglob("*.py"))
    logic = [
        source.read_bytes() for source in sources if source.parent.name not in ("configs", "experiments", "launch")
    ]
    versions = {name: importlib.metadata.version(name) for name in _LIBRARIES}
    return {"code": digest(b"".join(logic)), "libraries": versions}


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


@contextmanager
def exclusive(workdir: epath.Path) -> Iterator[None]:
    """Refuses a second job on a folder that is in use. A bucket has no locks."""

    def take() -> None:
        workdir.mkdir(parents=True, exist_ok=True)
        try:
            held.enter_context(filelock.FileLock(os.fspath(workdir / ".lock"), blocking=False))
        except filelock.Timeout:
            raise UserError(f"Another job is running in {workdir}. Wait for it, or use another --workdir.") from None

    with ExitStack() as held:
        if is_local(workdir):
            once(take)
        yield


@contextmanager
def recording_failure(workdir: epath.Path) -> Iterator[None]:
    """Leaves failure.json for reports to show, until the next attempt."""
    once((workdir / "failure.json").unlink, missing_ok=True)
    try:
        yield
    except Exception as error:
        if is_first_host() and not isinstance(error, OSError):  # a disk that failed will not take this either
            write_record(workdir / "failure.json", {"error": str(error) or type(error).__name__})
        if "RESOURCE_EXHAUSTED" in str(error):
            remedy = "Raise train.micro_batches, or set model.recompute or train.shard_weights. Each keeps the result."
            raise UserError(f"The step does not fit in the device's memory. {remedy}") from error
        raise
