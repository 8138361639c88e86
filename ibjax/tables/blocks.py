"""Rows cut into equal blocks and visited in a loop, so that no X×U array is ever formed."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from ibjax.tables.base import Combine

ACCELERATOR_ROWS = 2**16
"""The height of a block where each loop iteration costs several kernel launches."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class BlockRows:
    blocks: Any
    """A `Block` whose arrays have a leading axis over the blocks."""
    n_rows: int = field(metadata={"static": True})
    dealt: bool = field(default=False, metadata={"static": True})
    """Whether the rows go to the blocks in turn, like cards, or in runs."""

    def scan(
        self, visit: Callable[..., tuple[Any, Any]], *per_row: Any, combine: Combine = "sum"
    ) -> tuple[Any, Any]:
        n_blocks = len(self.blocks.mass)
        if n_blocks == 1:
            return visit(jax.tree.map(lambda a: a[0], self.blocks), *per_row)
        per_row = jax.tree.map(lambda a: a.reshape(n_blocks, -1, *a.shape[1:]), per_row)
        total, joined = _scan(jax.checkpoint(visit, prevent_cse=False), (self.blocks, *per_row), combine)
        return total, jax.tree.map(lambda a: a.reshape(-1, *a.shape[2:]), joined)

    def normalised(self, total: Array | None = None) -> "BlockRows":
        """With the masses divided by their sum, or by the sum of a table that these rows are part of."""
        mass = self.blocks.mass
        return replace(
            self, blocks=self.blocks._replace(mass=mass / (mass.sum() if total is None else total))
        )

    def pad(self, array: Array) -> Array:
        array = pad_rows(array, self.blocks.mass.size)
        return _interleave(array, len(self.blocks.mass)) if self.dealt else array

    def unpad(self, array: Array) -> Array:
        return (_interleave(array, self.blocks.mass.shape[1]) if self.dealt else array)[: self.n_rows]


def pad_rows(array: Array, height: int) -> Array:
    return jnp.pad(array, [(0, height - len(array))] + [(0, 0)] * (array.ndim - 1))


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def are_masses(cells: Array) -> Array:
    """Whether the cells are finite, not negative and not all zero."""
    total = cells.sum()
    return (cells.min() >= 0) & (total > 0) & (total < jnp.inf)


def _interleave(array: Array, stride: int) -> Array:
    return array.reshape(-1, stride, *array.shape[1:]).swapaxes(0, 1).reshape(array.shape)


def _scan(visit: Callable[..., tuple[Any, Any]], blocks: Any, combine: Combine) -> tuple[Any, Any]:
    shapes, _ = jax.eval_shape(visit, *jax.tree.map(lambda a: a[0], blocks))
    start = jax.tree.map(lambda a: jnp.full(a.shape, 0 if combine == "sum" else -jnp.inf, a.dtype), shapes)

    def add(carry: tuple[Any, Any], block: Any) -> tuple[tuple[Any, Any], Any]:
        total, lost = carry
        part, per_row = visit(*block)
        if combine == "max":
            return (jax.tree.map(jnp.maximum, total, part), lost), per_row
        # Kahan's sum: over thousands of float32 blocks a plain one drifts past the tolerance.
        part = jax.tree.map(jnp.add, part, lost)
        grown = jax.tree.map(jnp.add, total, part)
        return (grown, jax.tree.map(lambda p, new, old: p - (new - old), part, grown, total)), per_row

    (total, _), per_row = lax.scan(add, (start, start), blocks)
    return total, per_row
