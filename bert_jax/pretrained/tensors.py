"""The tensors of a Hugging Face checkpoint, in NumPy, under PyTorch's names and in its layout."""

import importlib.util
import json
import os
from collections.abc import Callable

import numpy as np
import safetensors.numpy
from etils import epath
from flax import serialization

from bert_jax.config.schema import flatten
from bert_jax.errors import UserError
from bert_jax.files import is_local
from bert_jax.text.hub import find_file

Tensors = dict[str, np.ndarray]

_LEAVES = {"gamma": "weight", "beta": "bias", "scale": "weight", "kernel": "weight", "embedding": "weight"}


def read_safetensors(path: epath.Path) -> Tensors:
    return safetensors.numpy.load_file(os.fspath(path)) if is_local(path) else safetensors.numpy.load(path.read_bytes())


def to_safetensors(tensors: Tensors) -> bytes:
    """safetensors writes an array's memory as it lies, so a transposed view would come back scrambled."""
    return safetensors.numpy.save({name: np.ascontiguousarray(x) for name, x in tensors.items()}, {"format": "pt"})


def _read_msgpack(path: epath.Path) -> Tensors:
    flat = flatten(serialization.msgpack_restore(path.read_bytes()))
    return {name: x.T if name.endswith(".kernel") else x for name, x in flat.items()}


def _read_pickle(path: epath.Path) -> Tensors:
    if not importlib.util.find_spec("torch"):
        raise UserError(
            f"--model: the only weights are in {path}, which takes PyTorch to read. Run `pip install torch`, or save "
            "the model as safetensors."
        )
    import torch

    with path.open("rb") as file:
        return {name: x.float().numpy() for name, x in torch.load(file, "cpu", weights_only=True).items()}


_READERS: dict[str, Callable[[epath.Path], Tensors]] = {
    "model.safetensors": read_safetensors,
    "flax_model.msgpack": _read_msgpack,
    "pytorch_model.bin": _read_pickle,
}


def read_tensors(name: str) -> Tensors:
    """Of a folder or a hub model, from the first format that it has, whole or in shards."""
    for file, read in _READERS.items():
        try:
            if path := find_file(name, file):
                parts = [read(path)]
            elif index := find_file(name, f"{file}.index.json"):
                shards = sorted(set(json.loads(index.read_bytes())["weight_map"].values()))
                parts = [read(find_file(name, shard) or index.parent / shard) for shard in shards]
            else:
                continue
        except UserError:
            raise
        except Exception as error:  # each format has its own
            raise UserError(f"--model: {name}/{file} cannot be read ({str(error)[:200]}). Fetch it again.") from error
        return {_usual(key): x.astype(np.float32, copy=False) for part in parts for key, x in part.items()}
    raise UserError(f"--model: {name} has no weights. It needs one of {', '.join(_READERS)}.")


def _usual(name: str) -> str:
    layer, _, leaf = name.rpartition(".")
    return f"{layer}.{_LEAVES.get(leaf, leaf)}"
