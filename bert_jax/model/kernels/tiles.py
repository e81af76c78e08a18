"""How attention is cut into tiles, and which of them it may skip. Shapes: B rows, T tokens, Q queries."""

import math
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import triton


@dataclass(frozen=True)
class Plan:
    """A program owns `tile` queries, or going backward as many keys, and meets the others `step` at a time."""

    length: int
    queries: int
    heads: int
    size: int
    is_picked: bool  # the queries are only some positions, and come in an array of their own
    causal: bool
    rotary: bool
    rate: float
    is_float32: bool
    card: int  # its compute capability
    is_backward: bool = False

    @property
    def width(self) -> int:
        return self.heads * self.size

    @property
    def q_stride(self) -> int:
        return self.width * (1 if self.is_picked else 3)

    @property
    def kv_stride(self) -> int:
        return self.width * (2 if self.is_picked else 3)

    @property
    def padded(self) -> int:
        """A head's size in a tile. Matrix units take no side below 16."""
        return max(16, triton.next_power_of_2(self.size))

    @property
    def scale(self) -> float:
        return self.size**-0.5

    @property
    def log2_scale(self) -> float:
        """Scores are kept in base 2, whose power is one instruction."""
        return self.scale / math.log(2)

    @property
    def _tiling(self) -> tuple[int, int, int, int]:
        """(tile, step, warps, stages), as large as fit the registers. They are not yet tuned by timing."""
        if self.is_float32:
            return (32, 16, 4, 1) if self.padded <= 64 else (16, 16, 4, 1)
        if self.padded > 64:
            return (32, 16, 4, 2) if self.is_backward else (64, 16, 4, 2)
        if not self.is_backward:
            return 64, 32 if self.rotary else 64, 4, 2
        if 64 < self.length <= 128:  # for one pass
            return (128, 64, 8, 2) if self.card == 90 and not self.rotary else (128, 32, 8, 1)
        return 64, 32, 4, 2

    tile = property(lambda self: self._tiling[0])
    step = property(lambda self: self._tiling[1])
    warps = property(lambda self: self._tiling[2])
    stages = property(lambda self: self._tiling[3])

    @property
    def is_one_pass(self) -> bool:
        """A program that owns all the keys finds the queries' gradients too, so no score is computed twice."""
        return self.is_backward and self.length <= self.tile

    @property
    def key_tiles(self) -> int:
        return triton.cdiv(self.length, self.tile) if self.is_backward else 0

    @property
    def tiles(self) -> int:
        """For each head: those of keys, then those of queries."""
        return self.key_tiles + (0 if self.is_one_pass else triton.cdiv(self.queries, self.tile))

    @property
    def programs(self) -> int:
        return self.heads * self.tiles


def spans(plan: Plan, query_texts_BxQ: jax.Array, places_BxQ: jax.Array, texts_BxT: jax.Array) -> jax.Array:
    """[B, tiles, 2]: the first step that each tile must take, and the one after its last. The rest is all masked."""
    if plan.is_one_pass:  # its one tile of keys meets every query
        return jnp.broadcast_to(jnp.array([0, triton.cdiv(plan.queries, plan.step)]), (len(texts_BxT), 1, 2))

    def may_see(query_tile: int, key_tile: int) -> jax.Array:
        first_query, last_query = (x[..., None] for x in _range_of_texts(query_texts_BxQ, query_tile))
        first_key, last_key = (x[:, None] for x in _range_of_texts(texts_BxT, key_tile))
        overlap = (first_query <= last_key) & (first_key <= last_query)
        is_past = jnp.arange(0, plan.length, key_tile) <= _tiled(places_BxQ, query_tile).max(2)[..., None]
        return overlap & is_past if plan.causal else overlap

    of_keys = [may_see(plan.step, plan.tile).swapaxes(1, 2)] if plan.is_backward else []
    return jnp.concatenate([_ends(x) for x in (*of_keys, may_see(plan.tile, plan.step))], 1)


def _range_of_texts(texts_BxT: jax.Array, tile: int) -> tuple[jax.Array, jax.Array]:
    """Texts rise along a row, and padding, 0, is made the last. Any other order is right too, but skips less."""
    tiles = _tiled(texts_BxT.astype(jnp.uint32) - 1, tile)
    return tiles.min(2), tiles.max(2)


def _tiled(x_BxT: jax.Array, tile: int) -> jax.Array:
    return jnp.pad(x_BxT, ((0, 0), (0, -x_BxT.shape[1] % tile)), "edge").reshape(len(x_BxT), -1, tile)


def _ends(is_needed: jax.Array) -> jax.Array:
    steps = jnp.arange(is_needed.shape[-1])
    return jnp.stack([jnp.where(is_needed, steps, len(steps)).min(-1), jnp.where(is_needed, steps + 1, 0).max(-1)], -1)
