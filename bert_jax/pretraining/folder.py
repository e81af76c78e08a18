"""The run folder: what it records, and whether it is this run's to use."""

import dataclasses
from typing import Any

from etils import epath

from bert_jax.batches.batcher import Batcher
from bert_jax.config.schema import differences
from bert_jax.console import say
from bert_jax.errors import UserError
from bert_jax.files import read_record, write_record
from bert_jax.pretrained.model import Model
from bert_jax.pretraining.start import load_start
from bert_jax.training.devices import describe_devices
from bert_jax.training.workdir import digest, provenance, require_unused


def finished_result(workdir: epath.Path, batcher: Batcher) -> dict[str, Any] | None:
    """The result, if this very run has finished there. Refuses a folder that holds anything else."""
    if not (workdir / "config.json").exists():
        require_unused(workdir)
        return None
    held = read_record(workdir / "config.json")
    if not {"config", "data"} <= held.keys() or "head" in held:
        raise UserError(f"{workdir} holds a config.json of another kind. Use another --workdir.")
    changed = differences(held["config"], dataclasses.asdict(batcher.config))
    changes = [f"{name} is {there} there and {here} here" for name, (there, here) in changed.items()]
    if held["data"]["fingerprint"] != batcher.store.fingerprint:
        changes.append(f"its text or tokenizer differs (it read {held['config']['data']['source']})")
    if not changes and (start := load_start(batcher)) and start.fingerprint != held["start"]["fingerprint"]:
        changes.append(f"the weights of {start.name} have changed since it began")
    if changes:
        raise UserError(f"{workdir} holds another run: {'; '.join(changes)}. Use another --workdir.")
    return read_record(workdir / "result.json") if (workdir / "result.json").exists() else None


def record_start(workdir: epath.Path, batcher: Batcher, start: Model | None) -> None:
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
            **describe_devices(batcher.config),
            "start": start.origin if start else {},
        }
        write_record(workdir / "config.json", record | provenance())
    elif (record := read_record(workdir / "config.json"))["code"] != (code := provenance()["code"]):
        say(f"{workdir} was begun by another version of the code. Reports will mark it.")
        write_record(workdir / "config.json", record | {"code": digest((record["code"] + code).encode())})
    store.vocabulary.save(workdir / "tokenizer")
