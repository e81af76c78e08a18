"""A fine-tuning folder: whether it is this run's to use, and which seeds it has finished."""

from typing import Any

from etils import epath

from bert_jax.config.schema import differences
from bert_jax.errors import UserError
from bert_jax.files import read_record, write_record
from bert_jax.training.workdir import provenance, require_unused


def claim(workdir: epath.Path, record: dict[str, Any]) -> None:
    """Writes config.json into a new folder. Refuses a folder that holds another run."""
    if not (workdir / "config.json").exists():
        require_unused(workdir)
        write_record(workdir / "config.json", record | provenance())
        return
    held = read_record(workdir / "config.json")
    if "head" not in held:
        raise UserError(f"{workdir} holds a pre-training run. Use another --workdir.")
    changed = differences(held["config"], record["config"])
    changes = [f"{name} is {there} there and {here} here" for name, (there, here) in changed.items()]
    changes += ["its examples differ"] * (held["data"] != record["data"])
    changes += ["its head differs (--frozen, --layers)"] * (held["head"] != record["head"])
    changes += ["it began with other weights"] * (held["start"]["fingerprint"] != record["start"]["fingerprint"])
    if changes:
        raise UserError(f"{workdir} holds another run: {'; '.join(changes)}. Use another --workdir.")


def finished_seeds(workdir: epath.Path) -> dict[int, dict[str, Any]]:
    return {run["seed"]: run for run in map(read_record, workdir.glob("seed-*/result.json"))}
