"""The mask of ops/dropout.py, bit for bit, for use inside a kernel."""

import triton
import triton.language as tl


@triton.jit
def read_key(Keys: tl.tensor, row: tl.tensor, rate: tl.constexpr) -> tuple:
    return (tl.load(Keys + 2 * row), tl.load(Keys + 2 * row + 1)) if rate > 0 else (0, 0)


@triton.jit
def dropout(
    x: tl.tensor, lines: tl.tensor, columns: tl.tensor, key: tl.tuple, size: tl.constexpr, rate: tl.constexpr
) -> tl.tensor:
    """Of a tile, whose elements lie at `lines` and `columns` when its row is seen as lines of `size` elements."""
    if rate > 0:
        bits = (lines.to(tl.uint32) * size + key[0]) + columns.to(tl.uint32)
        bits = (bits ^ (bits >> 16)) * 0x7FEB352D + key[1]
        bits = (bits ^ (bits >> 15)) * 0x846CA68B
        x = tl.where(bits >= tl.full((), int(rate * 2**32), tl.uint32), x * (1 / (1 - rate)), 0.0)
    return x
