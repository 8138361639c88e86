"""Tables from users' arrays. Concrete input is prepared in NumPy, so that it compiles nothing."""

import math
import sys
from typing import Any, NamedTuple

import jax
import numpy as np

from ibjax.numerics import xp
from ibjax.numerics.checks import MASS_RULE, as_masses, describe_cell, float_dtype, is_traced
from ibjax.numerics.devices import replicated
from ibjax.numerics.safe import divide
from ibjax.tables.base import Table
from ibjax.tables.dense import DenseTable
from ibjax.tables.sparse import lay_out

DENSE_CELLS = 2**22
SPARSE_BELOW = 0.02
"""Counted samples are stored sparse when the table has over `DENSE_CELLS` cells and this share is filled."""


class Cells(NamedTuple):
    """Entries of a table, on the host; a cell may be named more than once."""

    mass: Any
    cell: tuple[np.ndarray, np.ndarray, np.ndarray]
    shape: tuple[int, int, int]
    dtype: np.dtype


def is_sparse(table: Any) -> bool:
    # Whoever holds a sparse array has imported the module already, and nobody else should wait for it.
    module = sys.modules.get("scipy.sparse")
    return module is not None and module.issparse(table)


def cells_of(name: str, table: Any, *ranks: int) -> Cells:
    """The checked entries of a sparse or dense table."""
    from scipy.sparse import coo_array

    stored = coo_array(table if is_sparse(table) else as_masses(name, table, *ranks))
    if stored.ndim not in ranks or 0 in stored.shape:
        wanted = " or ".join(map(str, ranks))
        raise ValueError(f"{name} must have rank {wanted} and not be empty, but its shape is {stored.shape}")
    if np.iscomplexobj(stored.data):
        raise ValueError(f"{name} must hold real numbers, not {stored.dtype}")
    bad = np.flatnonzero(~((stored.data >= 0) & (stored.data < np.inf)))
    if len(bad):
        cell = tuple(int(axis[bad[0]]) for axis in stored.coords)
        raise ValueError(describe_cell(name, cell, stored.data[bad[0]], MASS_RULE))
    row, label, task = (*stored.coords, np.zeros_like(stored.coords[0]))[:3]
    n_rows, n_labels, n_tasks = (*stored.shape, 1)[:3]
    return Cells(stored.data, (row, label, task), (n_rows, n_labels, n_tasks), float_dtype(stored.data))


def share_of_total(name: str, masses: Any, dtype: np.dtype) -> Any:
    """Checked masses over their sum, which may be too large for their own dtype."""
    if is_traced(masses):
        masses = replicated(masses).astype(dtype)
        largest = xp.max(xp.stop_gradient(masses))
        # A largest cell of zero or infinity makes every share NaN, and every derivative.
        scaled = masses / largest
        return divide(scaled, xp.sum(scaled))
    top = float(masses.max(initial=0))
    if top == 0:
        raise ValueError(f"{name} is all zero")
    if top > 1e250:
        masses = masses / top
    return np.divide(masses, masses.sum(dtype=float), out=np.empty(masses.shape, dtype), dtype=float)


def sum_by(group: np.ndarray, mass: Any, n_groups: int) -> Any:
    if is_traced(mass):
        return jax.ops.segment_sum(mass, group, n_groups)
    return np.bincount(group, mass, n_groups)


def dense_table(name: str, masses: Any, dtype: np.dtype) -> DenseTable:
    """From checked masses, [X, Y] or [X, Y, Z]."""
    return DenseTable(jax.device_put(share_of_total(name, masses, dtype).reshape(*masses.shape[:2], -1)))


def distinct_cells(cells: Cells) -> tuple[Any, np.ndarray, np.ndarray]:
    """The mass, row and column of each distinct cell, in order."""
    distinct, group = np.unique(np.ravel_multi_index(cells.cell, cells.shape), return_inverse=True)
    row, column = np.divmod(distinct, math.prod(cells.shape[1:]))
    return sum_by(group, cells.mass, len(distinct)), row, column


def table_of_cells(name: str, cells: Cells, sparse: bool | None) -> Table:
    """With `sparse=None`, whichever storage suits the table."""
    size = math.prod(cells.shape)
    if sparse is None:
        sparse = size > DENSE_CELLS and len(cells.mass) < SPARSE_BELOW * size
    if not sparse:
        masses = sum_by(np.ravel_multi_index(cells.cell, cells.shape), cells.mass, size)
        return dense_table(name, masses.reshape(cells.shape), cells.dtype)
    mass, row, column = distinct_cells(cells)
    table = lay_out(share_of_total(name, mass, cells.dtype), row, column, cells.shape, len(row))
    # The places stay concrete under a caller's jit, so that the table can still be sharded.
    with jax.ensure_compile_time_eval():
        return jax.device_put(table)
