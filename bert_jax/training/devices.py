"""The devices: how work is spread over them, and how JAX is set up for them."""

import ctypes
import functools
import os
import platform

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from bert_jax.files import PathLike, cache_path


@functools.cache
def shardings() -> tuple[NamedSharding, NamedSharding]:
    """Data parallelism: (a copy on every device, the first axis split over the devices)."""
    mesh = Mesh(np.array(jax.devices()), ("rows",))
    return NamedSharding(mesh, PartitionSpec()), NamedSharding(mesh, PartitionSpec("rows"))


def activation_dtype(precision: str) -> str:
    if precision != "auto":
        return precision
    return "float32" if jax.default_backend() == "cpu" else "bfloat16"


def describe_devices() -> str:
    return f"{jax.device_count()} x {jax.devices()[0].device_kind}"


def set_up_jax(cache_dir: PathLike | None) -> None:
    """Turns on JAX's persistent cache, unless the user has already pointed it somewhere."""
    if not jax.config.jax_compilation_cache_dir:
        jax.config.update("jax_compilation_cache_dir", os.fspath(cache_path(cache_dir) / "compiled"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
