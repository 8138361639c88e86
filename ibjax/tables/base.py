"""What the solvers need of a table, whatever its storage.

A table has X rows and K = |Y||Z| columns; column y·|Z| + z holds the pair (y, z). A is the table with
its rows normalised. The solvers touch it only through `Rows.scan`, one `Block` at a time.
"""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from jax import Array

Term = Callable[[Array, Array, Array], Array]
"""Elementwise, and zero where its first argument is."""


class Block(Protocol):
    """Some rows of a table. Empty rows and padding have zero mass and a zero row of A."""

    @property
    def mass(self) -> Array:
        """[b]: p(x)."""

    @property
    def index(self) -> Array:
        """[b]: each row's int32 number in the whole table; X or more for padding."""

    def average(self, weights: Array) -> Array:
        """A @ weights: [K, U] to [b, U]."""

    def gather(self, amounts: Array) -> Array:
        """Aᵀ @ amounts: [b, U] to [K, U]."""

    def joint(self, encoder: Array) -> Array:
        """The block's share of Bᵀ @ P, which is `gather` with each row weighted by its mass."""

    def sum_cells(self, term: Term, weights: Array, own: Array) -> Array:
        """Σ_k term(A[x,k], weights[k,u], own[x,u]): [K, U] and [b, U] to [b, U]."""

    def label_entropy(self, n_tasks: int) -> tuple[Array, Array]:
        """H(Y,Z|x) and H(Z|x), each [b], in nats."""


class Rows(Protocol):
    """A normalised table, laid out for repeated passes. Per-row arrays include the padding.

    They may be in another order than the table's rows, so only `pad` and `unpad` relate the two.
    """

    @property
    def n_rows(self) -> int:
        """X, without the padding."""

    def scan(
        self, visit: Callable[..., tuple[Any, Any]], *per_row: Any, scaled: bool = False
    ) -> tuple[Any, Any]:
        """Call `visit(block, *its rows of per_row)` on every block.

        It returns two pytrees: one to sum over the blocks, and one of per-row arrays to join. With `scaled`
        the first is a pair (exponent, terms), which stands for exp(exponent)·terms, and so is the sum.
        """

    def pad(self, array: Array) -> Array:
        """An array with X rows as a per-row array."""

    def unpad(self, array: Array) -> Array:
        """The inverse of `pad`."""


class Table(Protocol):
    """The storage inside a `Problem`: a pytree whose floats are the cells."""

    @property
    def shape(self) -> tuple[int, int, int]:
        """(X, Y, Z)."""

    @property
    def dtype(self) -> np.dtype: ...

    def is_valid(self) -> Array:
        """Whether the cells are finite, not negative and not all zero."""

    def rows(self) -> Rows:
        """An invalid table gives harmless stand-in rows, so that its lane ends quickly."""

    def dense(self) -> Array:
        """[X, Y, Z]."""
