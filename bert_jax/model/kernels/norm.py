"""Bias, dropout, residual sum and layer norm in one pass. Shapes: B rows, T tokens, D width, N tokens in a tile."""

import functools
from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import triton
import triton.language as tl
from jax.custom_derivatives import SymbolicZero, custom_vjp_primal_tree_values

from bert_jax.model.kernels.dropout import dropout, read_key
from bert_jax.model.kernels.launch import launch
from bert_jax.model.ops.dropout import Keys

_TILE = 1024  # elements, unless one token has more
_TOKENS_SUMMED = 32  # by one program going backward, so that the parts of the weights' gradients stay small


@dataclass(frozen=True)
class Plan:
    length: int
    width: int
    has_branch: bool
    has_bias: bool
    has_shift: bool
    rate: float
    epsilon: float
    has_dsum: bool = False  # whether the sum has a gradient of its own, as before a pre-LN branch
    is_backward: bool = False
    stages: int = 2

    @property
    def padded(self) -> int:
        return triton.next_power_of_2(self.width)

    @property
    def tokens(self) -> int:
        return min(max(1, _TILE // self.padded), _TOKENS_SUMMED)

    @property
    def warps(self) -> int:
        """A thread holds 16 elements, or going backward 8, each with three running sums."""
        return max(_TILE, self.padded) // (32 * (8 if self.is_backward else 16))

    @property
    def tiles(self) -> int:
        """For each program."""
        return _TOKENS_SUMMED // self.tokens if self.is_backward else 1

    @property
    def programs(self) -> int:
        return triton.cdiv(self.length, self.tiles * self.tokens)


def add_and_norm(
    x_BxTxD: jax.Array,
    branch_BxTxD: jax.Array | None,
    bias_D: jax.Array | None,
    scale_D: jax.Array,
    shift_D: jax.Array | None,
    keys: Keys,
    rate: float,
    epsilon: float,
) -> tuple[jax.Array, jax.Array]:
    _, length, width = x_BxTxD.shape
    has_branch, has_bias, has_shift = (x is not None for x in (branch_BxTxD, bias_D, shift_D))
    plan = Plan(length, width, has_branch, has_bias, has_shift, 0.0 if keys is None else rate, epsilon)
    return _add_and_norm(plan, (x_BxTxD, branch_BxTxD, keys), (bias_D, scale_D, shift_D))


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _add_and_norm(plan: Plan, rows: tuple, weights: tuple) -> tuple[jax.Array, jax.Array]:
    x_BxTxD, branch_BxTxD, _ = rows
    sum_BxTxD, y_BxTxD = launch(norm_forward, plan, rows, weights, [branch_BxTxD, x_BxTxD])
    return sum_BxTxD if plan.has_branch else x_BxTxD, y_BxTxD


def _forward(plan: Plan, *arguments: tuple) -> tuple:
    rows, weights = custom_vjp_primal_tree_values(arguments)
    outputs = _add_and_norm(plan, rows, weights)
    return outputs, (outputs[0], rows[2], weights[1])


def _backward(plan: Plan, saved: tuple, cotangents: tuple) -> tuple:
    sum_BxTxD, keys, scale_D = saved
    dsum_BxTxD, dy_BxTxD = (None if isinstance(x, SymbolicZero) else x for x in cotangents)
    plan = replace(plan, has_dsum=dsum_BxTxD is not None, is_backward=True)
    rows = sum_BxTxD, keys, dsum_BxTxD, jnp.zeros_like(sum_BxTxD) if dy_BxTxD is None else dy_BxTxD
    parts = jax.ShapeDtypeStruct((len(sum_BxTxD), plan.programs, plan.width), jnp.float32)
    wanted = [parts if is_wanted else None for is_wanted in (plan.has_bias, True, plan.has_shift)]
    dx_BxTxD, dropped_BxTxD, *dweights = launch(
        norm_backward, plan, rows, [scale_D], [sum_BxTxD, sum_BxTxD if plan.rate else None, *wanted]
    )
    dbranch_BxTxD = dropped_BxTxD if plan.rate else dx_BxTxD
    drows = dx_BxTxD, dbranch_BxTxD if plan.has_branch else None, None
    return drows, jax.tree.map(lambda x: x.sum((0, 1)), tuple(dweights))


_add_and_norm.defvjp(_forward, _backward, symbolic_zeros=True)


@triton.jit
def norm_forward(
    X: tl.tensor,
    Branch: tl.tensor,
    Keys: tl.tensor,
    Bias: tl.tensor,
    Scale: tl.tensor,
    Shift: tl.tensor,
    Sum: tl.tensor,
    Y: tl.tensor,
    plan: tl.constexpr,
) -> None:
    row, places_Nx1, columns_1xD, at, is_real = _tile(0, plan)
    x = tl.load(X + at, is_real, 0.0)
    if plan.has_branch:
        branch = tl.load(Branch + at, is_real, 0.0).to(tl.float32)
        if plan.has_bias:
            branch += _weight(Bias, plan)
        branch = dropout(branch, places_Nx1, columns_1xD, read_key(Keys, row, plan.rate), plan.width, plan.rate)
        x = (x + branch).to(x.dtype)  # rounded first, so that the way back normalises the same numbers
        tl.store(Sum + at, x, is_real)
    y = _standardise(x, is_real, plan)[0] * _weight(Scale, plan)
    if plan.has_shift:
        y += _weight(Shift, plan)
    tl.store(Y + at, y, is_real)


@triton.jit
def norm_backward(
    Sum: tl.tensor,
    Keys: tl.tensor,
    DSum: tl.tensor,
    DY: tl.tensor,
    Scale: tl.tensor,
    DX: tl.tensor,
    DBranch: tl.tensor,
    DBiases: tl.tensor,
    DScales: tl.tensor,
    DShifts: tl.tensor,
    plan: tl.constexpr,
) -> None:
    scale_1xD = _weight(Scale, plan)
    key = read_key(Keys, tl.program_id(0) // plan.programs, plan.rate)
    dbias = tl.zeros((tl.constexpr(plan.tokens), scale_1xD.shape[1]), tl.float32)
    dscale, dshift = dbias, dbias
    for tile in tl.range(0, plan.tiles, num_stages=plan.stages):
        _, places_Nx1, columns_1xD, at, is_real = _tile(tile, plan)
        normed, inverse_std_Nx1 = _standardise(tl.load(Sum + at, is_real, 0.0), is_real, plan)
        dy = tl.load(DY + at, is_real, 0.0).to(tl.float32)
        dnormed = dy * scale_1xD
        dx = (dnormed - _mean(dnormed, plan) - normed * _mean(dnormed * normed, plan)) * inverse_std_Nx1
        if plan.has_dsum:
            dx += tl.load(DSum + at, is_real, 0.0)
        tl.store(DX + at, dx, is_real)
        dbranch = dropout(dx, places_Nx1, columns_1xD, key, plan.width, plan.rate)
        if plan.rate > 0:
            tl.store(DBranch + at, dbranch, is_real)
        dbias += dbranch
        dscale += dy * normed
        dshift += dy
    _write_part(DScales, dscale, plan)
    if plan.has_bias:
        _write_part(DBiases, dbias, plan)
    if plan.has_shift:
        _write_part(DShifts, dshift, plan)


@triton.jit
def _tile(tile: tl.tensor, plan: tl.constexpr) -> tuple:
    """One of this program's tiles: its row, places and columns, its elements' offsets, and which of them exist."""
    row = (tl.program_id(0) // plan.programs).to(tl.int64)
    first = (tl.program_id(0) % plan.programs * plan.tiles + tile) * plan.tokens
    places_Nx1, columns_1xD = first + tl.arange(0, plan.tokens)[:, None], tl.arange(0, plan.padded)[None, :]
    at = (row * plan.length + places_Nx1) * plan.width + columns_1xD
    return row, places_Nx1, columns_1xD, at, (places_Nx1 < plan.length) & (columns_1xD < plan.width)


@triton.jit
def _standardise(x: tl.tensor, is_real: tl.tensor, plan: tl.constexpr) -> tuple:
    wide = x.to(tl.float32)
    centred = tl.where(is_real, wide - _mean(wide, plan), 0.0)
    inverse_std_Nx1 = tl.rsqrt(_mean(centred * centred, plan) + plan.epsilon)
    return centred * inverse_std_Nx1, inverse_std_Nx1


@triton.jit
def _mean(x: tl.tensor, plan: tl.constexpr) -> tl.tensor:
    return tl.sum(x, 1)[:, None] * (1 / plan.width)


@triton.jit
def _weight(Weight: tl.tensor, plan: tl.constexpr) -> tl.tensor:
    columns_1xD = tl.arange(0, plan.padded)[None, :]
    return tl.load(Weight + columns_1xD, columns_1xD < plan.width, 0.0)


@triton.jit
def _write_part(Parts: tl.tensor, gradient_NxD: tl.tensor, plan: tl.constexpr) -> None:
    columns_D = tl.arange(0, plan.padded)
    at = tl.program_id(0).to(tl.int64) * plan.width + columns_D
    tl.store(Parts + at, tl.sum(gradient_NxD, 0), columns_D < plan.width)
