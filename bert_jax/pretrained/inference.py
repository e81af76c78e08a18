"""Runs a `Reader` over any number of texts, a batch at a time. Shapes: B rows, R positions read."""

import functools
import math
import shutil
import tempfile
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from bert_jax.batches.packing import Inputs, Packing
from bert_jax.console import progress
from bert_jax.errors import UserError
from bert_jax.model.encoder import Batch
from bert_jax.model.ops.platform import is_cpu
from bert_jax.pretrained.reader import Reader
from bert_jax.training.devices import own_part, shardings, spread


def read_in_batches(
    reader: Reader, params: Any, inputs: Inputs, method: str, *options: Any, **arrays: np.ndarray
) -> Iterator[tuple[np.ndarray, Any]]:
    """The numbers of some reads, and what `method` gives for them. `allowed` is for all; other arrays are by read."""
    shared = {"allowed": arrays.pop("allowed")} if "allowed" in arrays else {}
    tokens = (1024 if is_cpu() else 16384) * jax.device_count()  # a CPU is fastest on what fits its cache
    packing = Packing(inputs, max(jax.device_count(), round(tokens / inputs.sizes_N.mean())), jax.device_count())
    read = _compiled(reader, method, options)

    def begin(number: int) -> tuple[np.ndarray, Any]:
        batch, reads_BxR = packing.batch(number)
        batch |= {name: x[reads_BxR] for name, x in arrays.items()}
        return reads_BxR, read(params, spread(own_part(batch)), shared)

    with progress("reading", total=len(packing), unit="batch") as bar:
        begun = begin(0)
        for number in range(1, len(packing)):  # a batch is fetched once the next has begun, so the device never idles
            previous, begun = begun, begin(number)
            yield _fetched(*previous)
            bar.update()
        yield _fetched(*begun)
        bar.update()


def room_for_vectors(shape: tuple[int, ...]) -> np.ndarray:
    """In a nameless file, for those of every token of a large set outgrow the memory. A full disk would be fatal."""
    if (needed := 2 * math.prod(shape)) > (free := shutil.disk_usage(tempfile.gettempdir()).free):
        raise UserError(
            f"The vectors take {needed / 1e9:.1f} GB, and {tempfile.gettempdir()} has {free / 1e9:.1f} GB free. "
            "Set TMPDIR to a folder with room, or ask for fewer --layers."
        )
    with tempfile.TemporaryFile() as file:
        return np.asarray(np.memmap(file, np.float16, shape=shape))


@functools.cache
def _compiled(reader: Reader, method: str, options: tuple) -> Callable:
    def read(params: Any, batch: Batch, shared: Batch) -> Any:
        with jax.default_matmul_precision("highest" if reader.dtype == "float32" else None):
            return reader.apply({"params": params}, {**batch, **shared}, *options, method=method)

    copied, split = shardings()
    return jax.jit(read, in_shardings=(copied, split, copied), out_shardings=copied)


def _fetched(reads_BxR: np.ndarray, outputs: Any) -> tuple[np.ndarray, Any]:
    is_used_BxR = reads_BxR >= 0
    return reads_BxR[is_used_BxR], jax.tree.map(lambda x: np.asarray(x)[is_used_BxR], outputs)
