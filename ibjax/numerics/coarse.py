"""Doing in float32 the work that only steers a float64 solve. That halves its time on a CPU."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array

from ibjax.numerics import flow, xp
from ibjax.numerics.devices import is_on_cpu
from ibjax.numerics.safe import floor

LEAST_CELLS = 2**14
"""A pass over fewer entries saves less than the copies cost, or than compiling it twice."""
MOST_CELLS = 2**22
"""Past this the copies take too much memory."""


def roughly(is_safe: Array, cells: int, function: Callable[..., flow.Result], *arguments: Any) -> flow.Result:
    """`function(*arguments)`, whose passes compute `cells` entries. Its results keep the arguments' dtype."""
    leaves = jax.tree.leaves(arguments)
    suits = cells >= LEAST_CELLS and max(cells, *map(np.size, leaves)) <= MOST_CELLS
    if not (suits and any(map(_is_fine, leaves)) and (not xp.is_jax(is_safe) or is_on_cpu())):
        return function(*arguments)

    def in_float32() -> flow.Result:
        return jax.tree.map(_refined, function(*jax.tree.map(_rounded, arguments)))

    return flow.cond(is_safe, in_float32, lambda: function(*arguments))


def _is_fine(leaf: Any) -> bool:
    return getattr(leaf, "dtype", None) == np.float64


def _rounded(leaf: Any) -> Any:
    if not _is_fine(leaf):
        return leaf
    leaf = leaf.astype(np.float32)
    # Products of smaller numbers would be subnormal, and slow in NumPy.
    return leaf if xp.is_jax(leaf) else leaf * (abs(leaf) > floor(leaf.dtype))


def _refined(leaf: Any) -> Any:
    return leaf.astype(np.float64) if leaf.dtype == np.float32 else leaf
