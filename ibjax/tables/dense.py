"""A dense table, scanned in row blocks."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ibjax.numerics.safe import entropy, matmul, safe_divide
from ibjax.tables.base import Term
from ibjax.tables.blocks import ACCELERATOR_ROWS, BlockRows, are_masses, on_cpu, pad_rows

BLOCK_ROWS = 512
"""A block's logits stay in a core's cache, and XLA does not pay to wake other threads for each operation."""
TRANSPOSED_CELLS = 2**22
"""A table up to this size also keeps Aᵀ, whose product is the faster on a CPU."""


class DenseBlock(NamedTuple):
    mass: Array
    index: Array  # type: ignore[assignment]
    conditional: Array
    transposed: Array | None

    def average(self, weights: Array) -> Array:
        return matmul(self.conditional, weights)

    def gather(self, amounts: Array) -> Array:
        return matmul(self.conditional.T if self.transposed is None else self.transposed, amounts)

    def sum_cells(self, term: Term, weights: Array, own: Array) -> Array:
        return term(self.conditional[:, :, None], weights[None], own[:, None]).sum(1)

    def label_entropy(self, n_tasks: int) -> tuple[Array, Array]:
        tasks = self.conditional.reshape(len(self.mass), -1, n_tasks).sum(1)
        return entropy(self.conditional, 1), entropy(tasks, 1)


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
        return are_masses(self.cells)

    def rows(self) -> BlockRows:
        return self.raw_rows(self.is_valid()).normalised()

    def raw_rows(self, valid: Array) -> BlockRows:
        """The rows with their own masses; stand-ins unless `valid`."""
        n_rows, most = self.shape[0], BLOCK_ROWS if on_cpu() else ACCELERATOR_ROWS
        n_blocks = 1 if n_rows <= 4 * most else -(-n_rows // most)
        height = -(-n_rows // n_blocks)
        cells = self.cells.reshape(n_rows, -1)
        # Summed before they are replaced or padded, the cells need only one copy.
        mass = jnp.where(valid, cells.sum(1), cells.shape[1])
        conditional = safe_divide(jnp.where(valid, cells, 1), mass[:, None])
        mass, conditional = (
            pad_rows(part, n_blocks * height).reshape(n_blocks, height, *part.shape[1:])
            for part in (mass, conditional)
        )
        index = jnp.arange(mass.size, dtype=jnp.int32).reshape(mass.shape)
        transposed = conditional.mT if cells.size <= TRANSPOSED_CELLS else None
        return BlockRows(DenseBlock(mass, index, conditional, transposed), n_rows)

    def dense(self) -> Array:
        return self.cells
