"""Runs a kernel on each device's own rows."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import jax_triton

from bert_jax.model.kernels import choice
from bert_jax.model.ops.platform import by_rows


def launch(
    kernel: Any, plan: Any, rows: Sequence[jax.Array | None], weights: Sequence[jax.Array | None], outputs: Sequence
) -> list:
    """Calls kernel(*rows, *weights, *outputs, plan) in `plan.programs` programs for each row.

    An output is given as anything with its shape and type. All have the rows on their first axis, parts of a weight's
    gradient too: their sum is taken outside, where the compiler adds up the devices. None stands for an array that
    the plan tells the kernel not to touch.
    """

    def on_device(*own_rows: Any) -> list:
        count, unused = len(own_rows[0]), jnp.zeros(1)
        inputs = [unused if x is None else x for x in (*own_rows, *weights)]
        shapes = [
            jax.ShapeDtypeStruct(*((unused.shape, unused.dtype) if x is None else ((count, *x.shape[1:]), x.dtype)))
            for x in outputs
        ]
        results = run(kernel, plan, count * plan.programs, inputs, shapes)
        return [None if x is None else result for x, result in zip(outputs, results, strict=True)]

    return by_rows(on_device)(*rows)


def run(kernel: Any, plan: Any, programs: int, inputs: list, outputs: list) -> list:
    """The one call that needs a GPU."""
    return jax_triton.triton_call(
        *inputs,
        kernel=kernel,
        name=kernel.__name__,
        out_shape=outputs,
        grid=(programs,),  # only the first axis may pass 65,535
        num_warps=plan.warps,
        num_stages=plan.stages,
        compute_capability=choice.compute_capability(),
        plan=plan,
    )
