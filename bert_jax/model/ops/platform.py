"""What an operation may ask about the devices that it will run on."""

import functools
from collections.abc import Callable

import jax
import numpy as np
from jax.sharding import Mesh, PartitionSpec


def platform() -> str:
    return jax.default_backend()


def is_cpu() -> bool:
    return platform() == "cpu"


@functools.cache
def mesh() -> Mesh:
    """Host by host, so that each host's rows of a batch lie together."""
    return Mesh(np.array(sorted(jax.devices(), key=lambda device: device.process_index)), ("rows",))


def by_rows(kernel: Callable) -> Callable:
    """The compiler cannot split a kernel among devices, so each device is told to run it on its own rows."""
    rows = PartitionSpec("rows")
    return jax.shard_map(kernel, mesh=mesh(), in_specs=rows, out_specs=rows, check_vma=False)


def stored(x: jax.Array) -> jax.Array:
    """On a CPU, has `x` computed once into memory, instead of again, and less well, in each operation that reads it."""
    return jax.lax.optimization_barrier(x) if is_cpu() else x
