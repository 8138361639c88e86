"""A sparse matrix as short pieces of its rows, all of one length.

A piece's product with a dense matrix is a fixed sum of scaled rows, which XLA fuses into one vectorised
loop. Only the pieces' results are scattered, and a scatter is what makes a cell-by-cell product slow.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

LENGTHS = (2, 4, 8, 16)
"""Longer pieces compile more slowly and run no faster."""
SCATTER_COST = 3
"""Of one piece, in cells."""

_IN_BOUNDS: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}


class Pieces(NamedTuple):
    """Where the cells go. In a table, each array has a leading axis over the blocks."""

    cell: Array
    """[pieces, length]: which stored cell fills each place, counting from 1; 0 for padding."""
    column: Array
    """[pieces, length]."""
    row: Array
    """[pieces], rising."""

    @property
    def n_pieces(self) -> int:
        return self.row.shape[-1]

    def padded(self, n_pieces: int) -> "Pieces":
        """On the host. The empty pieces go first, in row 0, so that the rows still rise."""
        extra = [(0, 0), (n_pieces - self.n_pieces, 0), (0, 0)]
        return jax.tree.map(lambda part: np.pad(part, extra[: part.ndim]), self)

    def fill(self, cells: Array) -> Array:
        return jnp.pad(cells, (1, 0)).at[self.cell].get(**_IN_BOUNDS)

    def sum_cells(self, term: Callable[..., Array], values: Array, matrix: Array, n_rows: int) -> Array:
        """[n_rows, U]: the sum, over each row of one block, of term(a cell's value, its row of `matrix`)."""
        # JAX cannot index an array that a `shard_map` closes over, but it can index a copy.
        matrix = jnp.array(matrix)
        # A scatter of zeros makes XLA store the matrix. Otherwise, even behind an optimisation barrier, it
        # computes an entry anew for each cell that reads it, which is four times slower.
        matrix = matrix.at[self.column[0]].add(0, **_IN_BOUNDS)
        # Written as a reduction, this would store every cell's product first.
        terms = [
            term(values[:, place, None], matrix.at[self.column[:, place]].get(**_IN_BOUNDS))
            for place in range(values.shape[1])
        ]
        return self.by_row(sum(terms[1:], terms[0]), n_rows)

    def by_row(self, per_piece: Array, n_rows: int) -> Array:
        total = jnp.zeros((n_rows, *per_piece.shape[1:]), per_piece.dtype)
        return total.at[self.row].add(per_piece, indices_are_sorted=True, **_IN_BOUNDS)


def cut(block: np.ndarray, row: np.ndarray, column: np.ndarray, shape: tuple[int, int], room: int) -> Pieces:
    """Lay out cells on the host, in `shape` = (blocks, their rows); `row` and `column` count in a block.

    The pieces' length suits `room` cells, so the parts of a sharded table can all have the same.
    """
    n_blocks, n_rows = shape
    line = block * n_rows + row
    counts = np.bincount(line, minlength=n_blocks * n_rows).reshape(shape)
    mean = max(room / counts.size, 1)
    length = min(LENGTHS, key=lambda n: (n + SCATTER_COST) * max(mean / n + 0.5, 1))
    needed = -(-counts // length)
    n_pieces = max(int(needed.sum(1).max()), 1)

    order = np.argsort(line, kind="stable")
    block, line = block[order], line[order]
    piece, place = np.divmod(np.arange(len(line)) - (counts.cumsum() - counts.ravel())[line], length)
    piece += (needed.cumsum(1) - needed).ravel()[line]

    cells = np.zeros((n_blocks, n_pieces, length), np.int32)
    columns, rows = np.zeros_like(cells), np.full((n_blocks, n_pieces), n_rows - 1, np.int32)
    cells[block, piece, place], columns[block, piece, place] = order + 1, column[order]
    rows[block, piece] = row[order]
    return Pieces(cells, columns, rows)  # type: ignore[arg-type]
