"""The devices: how work is spread over them, and how JAX is set up for them."""

import ctypes
import dataclasses
import functools
import os
import platform
from typing import Any

import jax
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec

from bert_jax.config.schema import Config
from bert_jax.errors import UserError
from bert_jax.files import PathLike, local_cache
from bert_jax.model.kernels.choice import implementations
from bert_jax.model.ops.platform import mesh
from bert_jax.training.hosts import is_alone, join_hosts, own_rows

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # from glibc's malloc.h


@functools.cache
def shardings() -> tuple[NamedSharding, NamedSharding]:
    """Data parallelism: (a copy on every device, the first axis split over the devices)."""
    return NamedSharding(mesh(), PartitionSpec()), NamedSharding(mesh(), PartitionSpec("rows"))


def laid_out(tree: Any, is_sharded: bool) -> Any:
    """Inside a compiled program: each array copied to every device, or each matrix split along its longest axis."""

    def place(x: jax.Array) -> jax.Array:
        axes = [axis for axis, size in enumerate(x.shape) if is_sharded and x.ndim > 1 and size % mesh().size == 0]
        spec = PartitionSpec(*[None] * max(axes, key=x.shape.__getitem__), "rows") if axes else PartitionSpec()
        return jax.lax.with_sharding_constraint(x, NamedSharding(mesh(), spec))

    return jax.tree.map(place, tree)


def own_part(batch: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {name: x[own_rows(len(x))] for name, x in batch.items()}


def spread(own: dict[str, np.ndarray]) -> dict[str, Any]:
    """One batch over all the devices, from each host's own rows."""
    return own if is_alone() else jax.make_array_from_process_local_data(shardings()[1], own)


def for_these_devices(config: Config, auto: str = "") -> Config:
    """Like `settled`, and refuses a batch that the devices cannot share."""
    train = config.train
    if train.batch_size % (parts := jax.device_count() * train.micro_batches):
        raise UserError(
            f"train.batch_size={train.batch_size} must be a multiple of {parts}: "
            f"{jax.device_count()} devices x train.micro_batches={train.micro_batches}."
        )
    return settled(config, auto)


def natural_precision() -> str:
    return "float32" if jax.default_backend() == "cpu" else "bfloat16"


def settled(config: Config, auto: str = "") -> Config:
    """Settles the precision, as `auto` if given, so that the run records it. Refuses kernels that cannot run here."""
    implementations(config.model)
    train = config.train
    precision = (auto or natural_precision()) if train.precision == "auto" else train.precision
    return dataclasses.replace(config, train=dataclasses.replace(train, precision=precision))


def describe_devices(config: Config) -> dict[str, Any]:
    """For a run's record: the devices, and which operations run on them as kernels."""
    hosts = f" on {jax.process_count()} hosts" if jax.process_count() > 1 else ""
    devices = f"{jax.device_count()} x {jax.devices()[0].device_kind}{hosts}"
    return {"devices": devices, "kernels": implementations(config.model)}


def set_up_jax(cache_dir: PathLike | None) -> None:
    """Settings for the whole process. The CPU's take full effect only if JAX has not yet run anything."""
    join_hosts()
    if not jax.config.values["jax_compilation_cache_dir"]:  # a user's own choice stands
        jax.config.update("jax_compilation_cache_dir", os.fspath(local_cache(cache_dir) / "compiled"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.0)

    # On a CPU, XLA allocates a step's scratch memory anew at every step, and glibc returns it to the system each
    # time: faulting it back in takes a third of the step. glibc can keep so large a block only for the main thread,
    # so steps run there.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    if jax.default_backend() == "cpu" and platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
