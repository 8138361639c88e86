"""A sparse table, which is never made dense."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.ops import segment_sum

from ibjax.numerics.safe import entropy, safe_divide, safe_log
from ibjax.tables.base import Combine


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class SparseRows:
    """The whole table as its own single block."""

    mass: Array
    conditional: Array
    row: Array
    column: Array
    n_rows: int = field(metadata={"static": True})
    n_columns: int = field(metadata={"static": True})

    @property
    def index(self) -> Array:
        return jnp.arange(self.n_rows, dtype=jnp.int32)

    def average(self, weights: Array) -> Array:
        return segment_sum(self.conditional[:, None] * weights[self.column], self.row, self.n_rows)

    def gather(self, amounts: Array) -> Array:
        return segment_sum(self.conditional[:, None] * amounts[self.row], self.column, self.n_columns)

    def label_entropy(self, n_tasks: int) -> tuple[Array, Array]:
        tasks = segment_sum(
            self.conditional, self.row * n_tasks + self.column % n_tasks, self.n_rows * n_tasks
        )
        joint = segment_sum(-self.conditional * safe_log(self.conditional), self.row, self.n_rows)
        return joint, entropy(tasks.reshape(self.n_rows, n_tasks), 1)

    def scan(
        self, visit: Callable[..., tuple[Any, Any]], *per_row: Any, combine: Combine = "sum"
    ) -> tuple[Any, Any]:
        return visit(self, *per_row)

    def pad(self, array: Array) -> Array:
        return array

    def unpad(self, array: Array) -> Array:
        return array


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class SparseTable:
    cells: Array
    row: Array
    column: Array
    shape: tuple[int, int, int] = field(metadata={"static": True})

    @classmethod
    def from_cells(
        cls, cells: np.ndarray, row: np.ndarray, column: np.ndarray, shape: tuple[int, int, int]
    ) -> "SparseTable":
        """From distinct cells on the host; `column` is y·|Z| + z."""
        return cls(*jax.device_put((cells, row.astype(np.int32), column.astype(np.int32))), shape)

    @property
    def dtype(self) -> np.dtype:
        return self.cells.dtype

    def is_valid(self) -> Array:
        total = self.cells.sum()
        return (self.cells.min() >= 0) & (total > 0) & (total < jnp.inf)

    def rows(self) -> SparseRows:
        n_rows, n_labels, n_tasks = self.shape
        cells = jnp.where(self.is_valid(), self.cells, 1)
        mass = segment_sum(cells, self.row, n_rows)
        conditional = safe_divide(cells, mass[self.row])
        return SparseRows(mass / mass.sum(), conditional, self.row, self.column, n_rows, n_labels * n_tasks)

    def dense(self) -> Array:
        flat = jnp.zeros((self.shape[0], self.shape[1] * self.shape[2]), self.dtype)
        return flat.at[self.row, self.column].add(self.cells).reshape(self.shape)
