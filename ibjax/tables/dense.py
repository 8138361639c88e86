"""A dense table, scanned in row blocks so that no X×U array is ever formed."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ibjax.numerics.safe import entropy, matmul, safe_divide
from ibjax.tables.base import Combine

BLOCK_ROWS = 1024
"""A block's logits stay in a core's cache at this height."""


class DenseBlock(NamedTuple):
    mass: Array
    index: Array  # type: ignore[assignment]
    conditional: Array
    transposed: Array | None
    """Aᵀ, kept only for a one-block table: XLA would otherwise transpose A in every step."""

    def average(self, weights: Array) -> Array:
        return matmul(self.conditional, weights)

    def gather(self, amounts: Array) -> Array:
        return matmul(self.conditional.T if self.transposed is None else self.transposed, amounts)

    def label_entropy(self, n_tasks: int) -> tuple[Array, Array]:
        tasks = self.conditional.reshape(len(self.mass), -1, n_tasks).sum(1)
        return entropy(self.conditional, 1), entropy(tasks, 1)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class DenseRows:
    whole: DenseBlock
    n_rows: int = field(metadata={"static": True})
    n_blocks: int = field(metadata={"static": True})

    def scan(
        self, visit: Callable[..., tuple[Any, Any]], *per_row: Any, combine: Combine = "sum"
    ) -> tuple[Any, Any]:
        if self.n_blocks == 1:
            return visit(self.whole, *per_row)
        blocks = jax.tree.map(lambda a: a.reshape(self.n_blocks, -1, *a.shape[1:]), (self.whole, *per_row))
        total, joined = _scan_blocks(jax.checkpoint(visit, prevent_cse=False), blocks, combine)
        return total, jax.tree.map(lambda a: a.reshape(-1, *a.shape[2:]), joined)

    def pad(self, array: Array) -> Array:
        return _pad_rows(array, len(self.whole.mass))

    def unpad(self, array: Array) -> Array:
        return array[: self.n_rows]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class DenseTable:
    cells: Array
    """[X, Y, Z]."""

    @property
    def shape(self) -> tuple[int, int, int]:
        rows, labels, tasks = self.cells.shape[-3:]
        return rows, labels, tasks

    @property
    def dtype(self) -> np.dtype:
        return self.cells.dtype

    def is_valid(self) -> Array:
        total = self.cells.sum()
        return (self.cells.min() >= 0) & (total > 0) & (total < jnp.inf)

    def rows(self) -> DenseRows:
        n_rows = self.shape[0]
        n_blocks = 1 if n_rows <= 2 * BLOCK_ROWS else -(-n_rows // BLOCK_ROWS)
        height = -(-n_rows // n_blocks) * n_blocks
        cells = _pad_rows(jnp.where(self.is_valid(), self.cells, 1).reshape(n_rows, -1), height)
        mass = cells.sum(1)
        conditional = safe_divide(cells, mass[:, None])
        index = jnp.arange(height, dtype=jnp.int32)
        whole = DenseBlock(mass / mass.sum(), index, conditional, conditional.T if n_blocks == 1 else None)
        return DenseRows(whole, n_rows, n_blocks)

    def dense(self) -> Array:
        return self.cells


def _pad_rows(array: Array, height: int) -> Array:
    return jnp.pad(array, [(0, height - len(array))] + [(0, 0)] * (array.ndim - 1))


def _scan_blocks(visit: Callable[..., tuple[Any, Any]], blocks: Any, combine: Combine) -> tuple[Any, Any]:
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
