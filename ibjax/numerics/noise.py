"""Seeded noise addressed by index.

A row gets the same noise however the table is cut into blocks or devices, and in NumPy as in JAX, which a
stream from `jax.random` would not give. A draw also adds almost nothing to the compile time.
"""

from typing import Any

import numpy as np
from jax import Array
from jax.typing import DTypeLike

_GOLDEN, _FIRST_MIX, _SECOND_MIX = map(np.uint32, (0x9E3779B9, 0x85EBCA6B, 0xC2B2AE35))
"""2³² over the golden ratio, and the multipliers of MurmurHash3's finaliser."""


def fold_in(seed: Array, index: Any) -> Array:
    """An unrelated uint32 seed for each index."""
    index = np.array([index]).astype(np.uint32) if isinstance(index, int) else index[None].astype(np.uint32)
    bits = seed ^ ((index + 1) * _GOLDEN)[0]
    bits = (bits ^ (bits >> 16)) * _FIRST_MIX
    bits = (bits ^ (bits >> 13)) * _SECOND_MIX
    return bits ^ (bits >> 16)


def uniform(seed: Array, index: Any, dtype: DTypeLike) -> Array:
    """Draws strictly inside (0, 1), with the broadcast shape of `seed` and `index`."""
    return ((fold_in(seed, index) >> 9).astype(dtype) + 0.5) / 2**23


def uniform_rows(seed: Array, rows: Array, width: int, dtype: DTypeLike) -> Array:
    """[len(rows), width] draws."""
    return uniform(fold_in(seed, rows)[:, None], np.arange(width)[None, :], dtype)
