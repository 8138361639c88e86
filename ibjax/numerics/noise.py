"""Seeded noise addressed by index.

A row gets the same noise however the table is cut into blocks or devices, which a stream from
`jax.random` would not give, and a draw adds almost nothing to the compile time.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike, DTypeLike


def reseed(seed: Array, index: ArrayLike) -> Array:
    """An unrelated uint32 seed for each index."""
    bits = seed ^ (jnp.asarray(index).astype(jnp.uint32) + np.uint32(1)) * np.uint32(0x9E3779B9)
    bits = (bits ^ (bits >> 16)) * np.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * np.uint32(0xC2B2AE35)
    return bits ^ (bits >> 16)


def uniform(seed: Array, index: ArrayLike, dtype: DTypeLike) -> Array:
    """Draws strictly inside (0, 1), with the broadcast shape of `seed` and `index`."""
    return ((reseed(seed, index) >> 9).astype(dtype) + 0.5) / 2**23


def uniform_rows(seed: Array, rows: Array, width: int, dtype: DTypeLike) -> Array:
    """[len(rows), width] draws."""
    return uniform(reseed(seed, rows)[:, None], jnp.arange(width)[None, :], dtype)
