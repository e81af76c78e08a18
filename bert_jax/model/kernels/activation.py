"""Bias and GELU in one pass. Shapes: B rows, T tokens, I inputs, F outputs, and in a tile N tokens by C outputs."""

import functools
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import triton
import triton.language as tl

from bert_jax.model.kernels.launch import launch


@dataclass(frozen=True)
class Plan:
    length: int
    inputs: int
    form: str
    has_bias: bool
    tokens: int = 32
    columns: int = 128
    warps: int = 8
    stages: int = 1

    @property
    def outputs(self) -> int:
        return self.inputs // 2 if self.form == "gated" else self.inputs

    @property
    def down(self) -> int:
        return triton.cdiv(self.length, self.tokens)

    @property
    def across(self) -> int:
        return triton.cdiv(self.outputs, self.columns)

    @property
    def programs(self) -> int:
        return self.down * self.across


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def activate(x_BxTxI: jax.Array, bias_I: jax.Array | None, form: str) -> jax.Array:
    plan = Plan(x_BxTxI.shape[1], x_BxTxI.shape[2], form, bias_I is not None)
    y = jax.ShapeDtypeStruct((*x_BxTxI.shape[:2], plan.outputs), x_BxTxI.dtype)
    return launch(activation_forward, plan, [x_BxTxI], [bias_I], [y])[0]


def _backward(form: str, saved: tuple, dy_BxTxF: jax.Array) -> tuple:
    x_BxTxI, bias_I = saved
    plan = Plan(x_BxTxI.shape[1], x_BxTxI.shape[2], form, bias_I is not None)
    sums = jax.ShapeDtypeStruct((len(x_BxTxI), plan.down, plan.inputs), jnp.float32) if plan.has_bias else None
    dx_BxTxI, dbiases = launch(activation_backward, plan, [x_BxTxI, dy_BxTxF], [bias_I], [x_BxTxI, sums])
    return dx_BxTxI, dbiases.sum((0, 1)) if plan.has_bias else None


activate.defvjp(lambda x, bias, form: (activate(x, bias, form), (x, bias)), _backward)


@triton.jit
def activation_forward(X: tl.tensor, Bias: tl.tensor, Y: tl.tensor, plan: tl.constexpr) -> None:
    tokens_Nx1, columns_1xC, is_real = _tile(plan)
    x = _read(X, Bias, tokens_Nx1, columns_1xC, is_real, plan)
    y = x * _normal(x, plan)[0]
    if plan.form == "gated":
        y *= _read(X + plan.outputs, Bias + plan.outputs, tokens_Nx1, columns_1xC, is_real, plan)
    tl.store(Y + tokens_Nx1 * plan.outputs + columns_1xC, y, is_real)


@triton.jit
def activation_backward(
    X: tl.tensor, DY: tl.tensor, Bias: tl.tensor, DX: tl.tensor, DBiases: tl.tensor, plan: tl.constexpr
) -> None:
    tokens_Nx1, columns_1xC, is_real = _tile(plan)
    x = _read(X, Bias, tokens_Nx1, columns_1xC, is_real, plan)
    dy = tl.load(DY + tokens_Nx1 * plan.outputs + columns_1xC, is_real, 0.0).to(tl.float32)
    share, slope = _normal(x, plan)
    if plan.form == "gated":
        _write(DX + plan.outputs, DBiases + plan.outputs, dy * x * share, tokens_Nx1, columns_1xC, is_real, plan)
        dy *= _read(X + plan.outputs, Bias + plan.outputs, tokens_Nx1, columns_1xC, is_real, plan)
    _write(DX, DBiases, dy * (share + x * slope), tokens_Nx1, columns_1xC, is_real, plan)


@triton.jit
def _normal(x: tl.tensor, plan: tl.constexpr) -> tuple:
    """The normal distribution function, or the tanh form's stand-in for it, and its slope."""
    if plan.form == "gelu_tanh":
        share = tl.sigmoid(1.5957691216057308 * x * (1 + 0.044715 * x * x))  # the factor is 2 sqrt(2 / pi)
        slope = share * (1 - share) * 1.5957691216057308 * (1 + 3 * 0.044715 * x * x)
    else:
        # Abramowitz and Stegun's 26.2.17 is within 7.5e-8, which is float32's rounding. It is cheaper than erf, and
        # has the slope as a factor.
        slope = 0.3989422804014327 * tl.exp2(-0.7213475204444817 * x * x)  # exp(-x^2 / 2) / sqrt(2 pi)
        t = 1 / (1 + 0.2316419 * tl.abs(x))
        tail = slope * t * (0.319381530 + t * (-0.356563782 + t * (1.781477937 + t * (-1.821255978 + t * 1.330274429))))
        share = tl.where(x < 0, tail, 1 - tail)
    return share, slope


@triton.jit
def _tile(plan: tl.constexpr) -> tuple:
    """This program's tokens, counted over all rows, its columns, and which of its elements exist."""
    program = tl.program_id(0)
    places_Nx1 = program // plan.across % plan.down * plan.tokens + tl.arange(0, plan.tokens)[:, None]
    columns_1xC = program % plan.across * plan.columns + tl.arange(0, plan.columns)[None, :]
    row = (program // plan.programs).to(tl.int64)
    return row * plan.length + places_Nx1, columns_1xC, (places_Nx1 < plan.length) & (columns_1xC < plan.outputs)


@triton.jit
def _read(
    X: tl.tensor, Bias: tl.tensor, tokens_Nx1: tl.tensor, columns_1xC: tl.tensor, is_real: tl.tensor, plan: tl.constexpr
) -> tl.tensor:
    x = tl.load(X + tokens_Nx1 * plan.inputs + columns_1xC, is_real, 0.0).to(tl.float32)
    if plan.has_bias:
        x += tl.load(Bias + columns_1xC, columns_1xC < plan.outputs, 0.0)
    return x


@triton.jit
def _write(
    DX: tl.tensor,
    DBiases: tl.tensor,
    dx: tl.tensor,
    tokens_Nx1: tl.tensor,
    columns_1xC: tl.tensor,
    is_real: tl.tensor,
    plan: tl.constexpr,
) -> None:
    tl.store(DX + tokens_Nx1 * plan.inputs + columns_1xC, dx, is_real)
    if plan.has_bias:
        line = (tl.program_id(0) // plan.across).to(tl.int64)
        tl.store(DBiases + line * plan.inputs + columns_1xC, tl.sum(dx, 0)[None, :], columns_1xC < plan.outputs)
