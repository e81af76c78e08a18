"""The `probe` command."""

import dataclasses
from typing import Any

from bert_jax.errors import UserError, suggest
from bert_jax.files import PathLike
from bert_jax.pretrained.load import load_model
from bert_jax.pretrained.model import Model
from bert_jax.probes.base import Probe
from bert_jax.probes.blimp import Blimp
from bert_jax.probes.lama import Lama
from bert_jax.probes.structural import Structural
from bert_jax.text.folders import MAX_DEPTH, folders_called

PROBES: dict[str, type[Probe]] = {"lama": Lama, "structural": Structural, "blimp": Blimp}


def probe(
    name: str,
    model: PathLike | Model,
    data: PathLike,
    workdir: PathLike | None = None,
    cache_dir: PathLike | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Scores a model, and returns what result.json holds. `options` are the fields of that probe's class."""
    loaded, model = load_probe(name, data, **options), load_model(model, cache_dir=cache_dir)
    if objection := loaded.objection(model):
        raise UserError(objection)
    result = loaded.run(model, workdir)
    if not result["metrics"]:
        raise UserError(" ".join([f"Nothing in {data} can be scored with {model.name}.", *result["notes"]]))
    return result


def load_probe(name: str, data: PathLike, **options: Any) -> Probe:
    """Reads and checks the files. It needs no model, and can then `run` on any number of them."""
    kind = _find(name)
    known = [field.name for field in dataclasses.fields(kind) if field.name != "data"]
    if foreign := [option for option in options if option not in known]:
        raise UserError(f"{name} has no option --{foreign[0]}. It has: {', '.join(known)}.")
    if not data:
        raise UserError(f"{name} needs its files. Get them from {kind.origin} and name their folder with --data.")
    return kind(data, **options)


def find_probe_data(name: str, root: str) -> str:
    """The shallowest folder under `root` that is called as the probe's published set is."""
    kind = _find(name)
    if not root:
        raise UserError(f"{name} needs its files. Get them from {kind.origin} and give their folder as --task_data.")
    if found := folders_called(f"({kind.folder_names})(data|master|main)?", root):
        return str(found[0])
    raise UserError(
        f"--task_data: {root} has no folder called {kind.folder_names.partition('|')[0]} (in any case, at most "
        f"{MAX_DEPTH} deep). Get the set from {kind.origin} and unpack it there under that name."
    )


def _find(name: str) -> type[Probe]:
    if name not in PROBES:
        raise UserError(f"{name!r} is not a probe. {suggest(name, PROBES)}")
    return PROBES[name]
