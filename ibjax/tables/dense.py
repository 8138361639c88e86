"""A dense table, scanned in row blocks."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from ibjax.numerics import xp
from ibjax.numerics.devices import is_on_cpu
from ibjax.numerics.safe import divide, entropy, safe_divide
from ibjax.tables.base import Rows, Term
from ibjax.tables.blocks import ACCELERATOR_ROWS, BlockRows, WholeRows, are_masses, pad_rows

BLOCK_ROWS = 512
"""A block's logits stay in a core's cache, and XLA does not pay to wake other threads for each operation."""
TRANSPOSED_CELLS = 2**22
"""A table up to this size also keeps Aᵀ, whose product is the faster on a CPU."""


class DenseBlock(NamedTuple):
    mass: Array
    index: Array  # type: ignore[assignment]
    conditional: Array
    transposed: Array | None = None
    weighted: Array | None = None
    """Bᵀ, which spares each product a pass over the encoder."""

    def average(self, weights: Array) -> Array:
        return xp.matmul(self.conditional, weights)

    def gather(self, amounts: Array) -> Array:
        return xp.matmul(self.conditional.T if self.transposed is None else self.transposed, amounts)

    def joint(self, encoder: Array) -> Array:
        if self.weighted is None:
            return self.gather(encoder * self.mass[:, None])
        return xp.matmul(self.weighted, encoder)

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

    def rows(self) -> Rows:
        # NumPy pays for each call, so it gains nothing from blocks.
        if xp.is_jax(self.cells) and self._n_blocks() > 1:
            return self.raw_rows(self.is_valid()).normalised()
        mass, conditional = self._split(self.is_valid())
        block = DenseBlock(divide(mass, xp.sum(mass)), xp.arange(len(mass), mass), conditional)
        if conditional.size <= TRANSPOSED_CELLS:
            # Transposed last, so that XLA sees the same product in a solution and in its derivative.
            block = block._replace(transposed=conditional.T, weighted=(conditional * block.mass[:, None]).T)
        return WholeRows(block)

    def raw_rows(self, valid: Array) -> BlockRows:
        """The rows with their own masses; stand-ins unless `valid`."""
        n_rows, n_blocks = self.shape[0], self._n_blocks()
        height = -(-n_rows // n_blocks)
        mass, conditional = (
            pad_rows(part, n_blocks * height).reshape(n_blocks, height, *part.shape[1:])
            for part in self._split(valid)
        )
        index = xp.arange(mass.size, mass).reshape(mass.shape)
        transposed = conditional.mT if self.cells.size <= TRANSPOSED_CELLS else None
        return BlockRows(DenseBlock(mass, index, conditional, transposed), n_rows)

    def _n_blocks(self) -> int:
        n_rows, most = self.shape[0], BLOCK_ROWS if is_on_cpu(self.cells) else ACCELERATOR_ROWS
        return 1 if n_rows <= 4 * most else -(-n_rows // most)

    def _split(self, valid: Array) -> tuple[Array, Array]:
        """The mass of each row, and A."""
        cells = self.cells.reshape(self.shape[0], -1)
        # Summed before they are replaced or padded, the cells need only one copy.
        mass = xp.where(valid, xp.sum(cells, 1), cells.shape[1])
        return mass, safe_divide(xp.where(valid, cells, 1), mass[:, None])

    def dense(self) -> Array:
        return self.cells
