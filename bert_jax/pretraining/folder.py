"""The run folder: what it records, and whether it is this run's to use."""

import dataclasses
import functools
import hashlib
import importlib.metadata
import os
import pathlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import filelock
from etils import epath

import bert_jax
from bert_jax.batches.batcher import Batcher
from bert_jax.config.schema import differences
from bert_jax.console import say
from bert_jax.errors import UserError
from bert_jax.files import is_local, read_record, write_record
from bert_jax.training.devices import describe_devices

_LIBRARIES = ("jax", "flax", "optax", "orbax-checkpoint", "grain", "numpy", "tokenizers", "sentencex")
_OUTPUTS = ("sweep.json", "result.json", "metrics.jsonl", "checkpoints", "tokenizer")


def require_folder(workdir: epath.Path) -> None:
    if workdir.exists() and not workdir.is_dir():
        raise UserError(f"--workdir={workdir} is a file. Name a folder.")


def finished_result(workdir: epath.Path, batcher: Batcher) -> dict[str, Any] | None:
    """The result, if this very run has finished there. Refuses a folder that holds anything else."""
    if not (workdir / "config.json").exists():
        if found := [name for name in _OUTPUTS if (workdir / name).exists()]:
            raise UserError(f"{workdir} holds {found[0]} but is not a run. Use another --workdir.")
        return None
    held = read_record(workdir / "config.json")
    if not {"config", "data"} <= held.keys():
        raise UserError(f"{workdir} holds a config.json of another kind. Use another --workdir.")
    changed = differences(held["config"], dataclasses.asdict(batcher.config))
    changes = [f"{name} is {there} there and {here} here" for name, (there, here) in changed.items()]
    if held["data"]["fingerprint"] != batcher.store.fingerprint:
        changes.append(f"its text or tokenizer differs (it read {held['config']['data']['source']})")
    if changes:
        raise UserError(f"{workdir} holds another run: {'; '.join(changes)}. Use another --workdir.")
    return read_record(workdir / "result.json") if (workdir / "result.json").exists() else None


def record_start(workdir: epath.Path, batcher: Batcher) -> None:
    """A resumed run keeps its first record. If the code has changed since, its hash becomes one of both versions."""
    store = batcher.store
    if not (workdir / "config.json").exists():
        data = {
            "fingerprint": store.fingerprint,
            "vocabulary": store.vocabulary.fingerprint,
            "vocab_size": store.vocabulary.size,
            "synthetic": store.synthetic,
            "tokens": len(store.train.tokens),
            "rows_per_epoch": batcher.format.rows,
            "skipped_tokens": batcher.format.skipped_tokens,
        }
        record: dict[str, Any] = {
            "config": dataclasses.asdict(batcher.config),
            "data": data,
            "devices": describe_devices(),
        }
        write_record(workdir / "config.json", record | _provenance())
    elif (record := read_record(workdir / "config.json"))["code"] != (code := _provenance()["code"]):
        say(f"{workdir} was begun by another version of the code. Reports will mark it.")
        write_record(workdir / "config.json", record | {"code": _digest((record["code"] + code).encode())})
    store.vocabulary.save(workdir / "tokenizer")


@functools.cache
def _provenance() -> dict[str, Any]:
    sources = sorted(pathlib.Path(bert_jax.__file__).parent.rglob("*.py"))
    logic = [
        source.read_bytes() for source in sources if source.parent.name not in ("configs", "experiments", "launch")
    ]
    versions = {name: importlib.metadata.version(name) for name in _LIBRARIES}
    return {"code": _digest(b"".join(logic)), "libraries": versions}


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


@contextmanager
def exclusive(workdir: epath.Path) -> Iterator[None]:
    """Refuses a second job on a folder that is in use. A bucket has no locks."""
    workdir.mkdir(parents=True, exist_ok=True)
    if not is_local(workdir):
        yield
        return
    try:
        lock = filelock.FileLock(os.fspath(workdir / ".lock")).acquire(blocking=False)
    except filelock.Timeout:
        raise UserError(f"Another job is running in {workdir}. Wait for it, or use another --workdir.") from None
    with lock:
        yield
