"""Which operations run as kernels. This file alone works without Triton."""

import importlib
from collections.abc import Callable

import jax

from bert_jax.config.schema import ModelConfig
from bert_jax.errors import UserError
from bert_jax.model.ops.activation import activate
from bert_jax.model.ops.attention import attend
from bert_jax.model.ops.norm import add_and_norm

_PLAIN: dict[str, Callable] = {"attention": attend, "norm": add_and_norm, "activation": activate}
_OLDEST_CARD = 80  # the first whose matrix units take bfloat16
_LARGEST_HEAD, _LARGEST_WIDTH = 128, 4096  # that fit in a program's registers


def compute_capability() -> int:
    """Of the NVIDIA GPU in use, such as 90 for an H100. 0 for any other device."""
    digits = str(getattr(jax.local_devices()[0], "compute_capability", "")).replace(".", "")
    return int(digits) if digits.isdigit() else 0


def implementations(config: ModelConfig) -> dict[str, str]:
    """For each operation, "triton" or "plain". Refuses model.kernels where no kernel could ever run."""
    if not config.kernels:
        return dict.fromkeys(_PLAIN, "plain")
    if not compute_capability():
        raise UserError(
            f"model.kernels needs an NVIDIA GPU, and JAX runs on {jax.local_devices()[0].device_kind}. "
            "Install the `cuda` extra where there is one, or set model.kernels=false: a run resumes either way."
        )
    try:
        importlib.import_module("jax_triton")
    except ImportError as error:
        raise UserError(
            f"model.kernels needs jax-triton ({error}). Install the `cuda` extra, or set model.kernels=false."
        ) from error
    covers = {
        "attention": config.width <= _LARGEST_HEAD * config.heads,
        "norm": config.width <= _LARGEST_WIDTH,
        "activation": True,
    }
    can_run = compute_capability() >= _OLDEST_CARD and config.block != "cbow"
    return {name: "triton" if can_run and is_covered else "plain" for name, is_covered in covers.items()}


def operation(name: str, config: ModelConfig) -> Callable:
    """The plain function, or the kernel that takes the same arguments."""
    if implementations(config)[name] == "plain":
        return _PLAIN[name]
    return getattr(importlib.import_module(f"{__package__}.{name}"), _PLAIN[name].__name__)
