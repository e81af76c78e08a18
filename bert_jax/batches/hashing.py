"""Randomness without state: every draw is a hash of a key, a purpose and a counter.

So a row is the same whichever host or thread builds it, and neighbouring seeds share nothing.
"""

import functools
import hashlib
import math

import numpy as np

# As arrays, because converting a Python integer takes NumPy as long as the arithmetic on a batch does.
_SHIFTS = [np.array(n, np.uint64) for n in (30, 27, 31)]
_FACTORS = [np.array(n, np.uint64) for n in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB)]


@functools.cache
def _salt(purpose: str) -> np.ndarray:
    return np.array(int.from_bytes(hashlib.blake2b(purpose.encode(), digest_size=8).digest()), np.uint64)


def _scramble(x: np.ndarray) -> np.ndarray:
    """SplitMix64's finaliser."""
    x = (x ^ (x >> _SHIFTS[0])) * _FACTORS[0]
    x = (x ^ (x >> _SHIFTS[1])) * _FACTORS[1]
    return x ^ (x >> _SHIFTS[2])


def seed_key(seed: int) -> np.ndarray:
    return np.array([_salt(f"seed {seed}")])


def fold(keys: np.ndarray, purpose: str, counters: np.ndarray | None = None) -> np.ndarray:
    """New 64-bit keys, unrelated to those of any other purpose or counter."""
    keys = _scramble(keys ^ _salt(purpose))
    return keys if counters is None else _scramble(keys + counters.astype(np.uint64) * 0x9E3779B97F4A7C15)


def dropout_keys(seed: int, places_B: np.ndarray) -> np.ndarray:
    """Keyed by the row, dropout does not depend on how a batch is split among devices or micro-batches."""
    return fold(seed_key(seed), "dropout", places_B).view(np.uint32).reshape(-1, 2)


def uniform(keys: np.ndarray, purpose: str) -> np.ndarray:
    """One number in [0, 1) for each key."""
    return (fold(keys, purpose) >> 11).view(np.int64) * 2.0**-53


def below(keys: np.ndarray, purpose: str, limits: np.ndarray | int) -> np.ndarray:
    """One integer in [0, limit) for each key."""
    return (uniform(keys, purpose) * limits).astype(np.int64)


def bits(keys_B: np.ndarray, purpose: str, counters_BxN: np.ndarray) -> np.ndarray:
    """32 random bits for each counter of each row. This is the hot one, and 32-bit arithmetic vectorises."""
    halves_Bx2 = fold(keys_B, purpose).view(np.uint32).reshape(-1, 2)
    x = counters_BxN.astype(np.uint32) + halves_Bx2[:, :1]
    x ^= x >> 16
    x *= 0x7FEB352D
    x += halves_Bx2[:, 1:]
    x ^= x >> 15
    x *= 0x846CA68B
    x ^= x >> 16
    return x


def permute(indices: np.ndarray, size: int, keys: np.ndarray) -> np.ndarray:
    """Where each index lands in its key's shuffle of range(size), without building the shuffle.

    A Feistel network permutes a square just over `size`; an index that lands outside goes through again.
    """
    side = math.isqrt(size - 1) + 1
    left, right = np.divmod(indices.astype(np.uint64), side)
    for turn in range(4):
        left, right = right, (left + (_scramble(keys + right + (turn << 32)) >> 1)) % side
    landed = (left * side + right).astype(np.int64)
    if (outside := landed >= size).any():
        landed[outside] = permute(landed[outside], size, keys[outside])
    return landed
