"""Moves one head's vectors between an array and a tile, turning them on the way for rotary positions.

An array has `count` tokens in a row, `stride` elements apart. Shapes: N tokens, E size of a head.
"""

import triton
import triton.language as tl


@triton.jit
def dot(a: tl.tensor, b: tl.tensor, start: tl.tensor = None) -> tl.tensor:
    """start + a @ b, summed in float32. Operands in float32 take three products, which keep all their precision."""
    return tl.dot(a.to(b.dtype), b, start, input_precision="tf32x3" if b.dtype == tl.float32 else None)


@triton.jit
def read(
    X: tl.tensor,
    row: tl.tensor,
    places_N: tl.tensor,
    count: tl.constexpr,
    stride: tl.constexpr,
    size: tl.constexpr,
    padded: tl.constexpr,
) -> tl.tensor:
    at, is_real = _offsets(row, places_N, count, stride, size, padded)
    return tl.load(X + at, is_real, 0.0)


@triton.jit
def write(
    X: tl.tensor,
    x: tl.tensor,
    row: tl.tensor,
    places_N: tl.tensor,
    count: tl.constexpr,
    stride: tl.constexpr,
    size: tl.constexpr,
) -> None:
    at, is_real = _offsets(row, places_N, count, stride, size, x.shape[1])
    tl.store(X + at, x, is_real)


@triton.jit
def read_turned(
    X: tl.tensor,
    Turns: tl.tensor,
    row: tl.tensor,
    places_N: tl.tensor,
    count: tl.constexpr,
    stride: tl.constexpr,
    plan: tl.constexpr,
) -> tl.tensor:
    """Each turned pair ends up side by side, where a thread holds both. The order is nothing to a dot product."""
    if plan.rotary:
        first, second = _halves(X, row, places_N, count, stride, plan)
        cos, sin = _halves(Turns, row, places_N, count, plan.size, plan)
        x_NxE = tl.interleave(
            (first * cos - second * sin).to(first.dtype), (second * cos + first * sin).to(first.dtype)
        )
    else:
        x_NxE = read(X, row, places_N, count, stride, plan.size, plan.padded)
    return x_NxE


@triton.jit
def write_turned(
    DX: tl.tensor,
    Turns: tl.tensor,
    dx_NxE: tl.tensor,
    row: tl.tensor,
    places_N: tl.tensor,
    count: tl.constexpr,
    stride: tl.constexpr,
    plan: tl.constexpr,
) -> None:
    """Takes the gradient of what `read_turned` gave, and turns it back."""
    if plan.rotary:
        first, second = tl.split(tl.reshape(dx_NxE, (dx_NxE.shape[0], dx_NxE.shape[1] // 2, 2)))
        cos, sin = _halves(Turns, row, places_N, count, plan.size, plan)
        write(DX, first * cos + second * sin, row, places_N, count, stride, plan.size // 2)
        write(DX + plan.size // 2, second * cos - first * sin, row, places_N, count, stride, plan.size // 2)
    else:
        write(DX, dx_NxE, row, places_N, count, stride, plan.size)


@triton.jit
def _halves(
    X: tl.tensor, row: tl.tensor, places_N: tl.tensor, count: tl.constexpr, stride: tl.constexpr, plan: tl.constexpr
) -> tuple:
    first = read(X, row, places_N, count, stride, plan.size // 2, plan.padded // 2)
    return first, read(X + plan.size // 2, row, places_N, count, stride, plan.size // 2, plan.padded // 2)


@triton.jit
def _offsets(
    row: tl.tensor,
    places_N: tl.tensor,
    count: tl.constexpr,
    stride: tl.constexpr,
    size: tl.constexpr,
    padded: tl.constexpr,
) -> tuple:
    features_1xE = tl.arange(0, padded)[None, :]
    at = (row * count + places_N[:, None]) * stride + features_1xE
    return at, (places_N[:, None] < count) & (features_1xE < size)
