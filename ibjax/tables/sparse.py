"""A sparse table, which is never made dense. It is held as short pieces of its rows, all of one length.

A piece's product with a dense matrix is a fixed sum of scaled rows, which XLA fuses into one vectorised
loop. Only the pieces' results are scattered, and a scatter is what makes a cell-by-cell product slow.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ibjax.numerics import xp
from ibjax.numerics.checks import namespace
from ibjax.numerics.devices import is_on_cpu
from ibjax.numerics.safe import safe_divide, safe_log
from ibjax.tables.base import Term
from ibjax.tables.blocks import ACCELERATOR_ROWS, BlockRows, are_masses

BLOCK_ROWS = 2**14
ROW_CELLS = 128
"""Where rows store more cells than this, a block has fewer of them."""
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


class SparseBlock(NamedTuple):
    mass: Array
    index: Array  # type: ignore[assignment]
    entropies: tuple[Array, Array]
    by_row: Pieces
    row_values: Array
    by_column: Pieces
    column_values: Array
    columns: Array
    """[K, 0]: holds nothing but the number of columns."""

    def average(self, weights: Array) -> Array:
        return self.by_row.sum_cells(jnp.multiply, self.row_values, weights, len(self.mass))

    def gather(self, amounts: Array) -> Array:
        return self.by_column.sum_cells(jnp.multiply, self.column_values, amounts, len(self.columns))

    def joint(self, encoder: Array) -> Array:
        return self.gather(encoder * self.mass[:, None])

    def sum_cells(self, term: Term, weights: Array, own: Array) -> Array:
        own = own[self.by_row.row]
        return self.by_row.sum_cells(
            lambda value, weight: term(value, weight, own), self.row_values, weights, len(self.mass)
        )

    def label_entropy(self, n_tasks: int) -> tuple[Array, Array]:
        return self.entropies


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class SparseTable:
    """The stored cells, and two layouts of them: for products with A, and with Aᵀ."""

    cells: Array
    """In the order of their rows and columns."""
    row: Array
    column: Array
    """y·|Z| + z."""
    pair: Array | None
    """With several tasks, a number for each cell's (x, z)."""
    by_row: Pieces
    by_column: Pieces
    shape: tuple[int, int, int] = field(metadata={"static": True})

    @property
    def dtype(self) -> np.dtype:
        return self.cells.dtype

    def is_valid(self) -> Array:
        return are_masses(self.cells)

    def rows(self) -> BlockRows:
        return self.raw_rows(self.is_valid()).normalised()

    def raw_rows(self, valid: Array) -> BlockRows:
        """The rows with their own masses; stand-ins unless `valid`."""
        n_rows, n_labels, n_tasks = self.shape
        n_blocks = len(self.by_row.row)
        height = -(-n_rows // n_blocks)

        def row_sums(values: Array) -> Array:
            per_piece = self.by_row.fill(values).sum(2)
            return jax.vmap(lambda pieces, part: pieces.by_row(part, height))(self.by_row, per_piece)

        cells = jnp.where(valid, self.cells, 1)
        mass = row_sums(cells)
        conditional = safe_divide(cells, mass.T.ravel()[self.row])
        task_entropy = jnp.zeros_like(mass)
        if self.pair is not None:
            task_share = jnp.zeros_like(cells).at[self.pair].add(conditional)[self.pair]
            task_entropy = row_sums(-conditional * safe_log(task_share))
        blocks = SparseBlock(
            mass,
            jnp.arange(mass.size, dtype=jnp.int32).reshape(height, n_blocks).T,
            (row_sums(-conditional * safe_log(conditional)), task_entropy),
            self.by_row,
            self.by_row.fill(conditional),
            self.by_column,
            self.by_column.fill(conditional),
            jnp.zeros((n_blocks, n_labels * n_tasks, 0), cells.dtype),
        )
        return BlockRows(blocks, n_rows, dealt=True)

    def dense(self) -> Array:
        flat = xp.zeros_like(self.cells, shape=(self.shape[0], self.shape[1] * self.shape[2]))
        return xp.add_at(flat, (self.row, self.column), self.cells).reshape(self.shape)


def lay_out(
    cells: Any, row: np.ndarray, column: np.ndarray, shape: tuple[int, int, int], room: int
) -> SparseTable:
    """A table on the host, from distinct cells in order. It is padded to `room` stored cells."""
    n_rows, n_labels, n_tasks = shape
    n_columns = n_labels * n_tasks
    if max(n_rows, n_columns, room) >= 2**31 - 1:
        raise ValueError(
            f"a sparse table's rows, columns and stored cells must each be under 2**31, but it has "
            f"{n_rows:,}, {n_columns:,} and {room:,}"
        )
    row, column = row.astype(np.int64), column.astype(np.int64)
    # Each block gives a K×U sum, so a wide table needs large blocks.
    height = max(BLOCK_ROWS if is_on_cpu(cells) else ACCELERATOR_ROWS, 2 * n_columns)
    n_blocks = max(n_rows // height, room // (ROW_CELLS * height), 1)
    # Dealt in turn, rows sorted by length still fill the blocks evenly.
    place, block = np.divmod(row, n_blocks)
    by_row = cut(block, place, column, (n_blocks, -(-n_rows // n_blocks)), room)
    by_column = cut(block, column, place, (n_blocks, n_columns), room)
    pair = None if n_tasks == 1 else np.unique(row * n_tasks + column % n_tasks, return_inverse=True)[1]
    unused = (0, room - len(row))
    row, column, pair = jax.tree.map(
        lambda index: np.pad(index.astype(np.int32), unused), (row, column, pair)
    )
    return SparseTable(namespace(cells).pad(cells, unused), row, column, pair, by_row, by_column, shape)  # type: ignore[arg-type]
