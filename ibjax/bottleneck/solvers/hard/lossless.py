"""Joining the rows, or the clusters, that predict alike. It loses no relevance.

They are compared cell by cell: no finite β tells apart rows that differ by little, or only in their tails.
"""

from typing import NamedTuple

from jax import Array

from ibjax.bottleneck.model.rule import Source
from ibjax.numerics import flow, xp
from ibjax.numerics.safe import normalise

MOST_ROWS, MOST_CELLS = 2**14, 2**22
SAME_CELL, SAME_SUM = 4, 1e-13
"""A relative difference is only rounding up to the first times the table's precision, plus the second."""


class Classes(NamedTuple):
    labels: Array
    """[n]; 0 for an empty row."""
    fits: Array
    """Whether there was room for them all."""
    had_choice: Array
    """Whether rows that come with different z agree where they meet. A random encoder may then do better."""


def can_compare(source: Source) -> bool:
    n_rows = source.rows.n_rows
    return n_rows <= MOST_ROWS and n_rows * source.marginal.size <= MOST_CELLS


def classes_of(cells: Array, width: int, precision: Array) -> Classes:
    """Each of the n columns of `cells` [Y, Z, n] joins the first of `width` classes that it agrees with."""
    rows, n_rows, rounding = normalise(cells, 0), cells.shape[-1], SAME_CELL * precision + SAME_SUM

    def place(carry: tuple[Array, Array, Array, Classes]) -> tuple[Array, Array, Array, Classes]:
        at, count, decoders, found = carry
        slots = xp.arange(flow.fit(count + 1, width), rows)
        row, known = rows[..., at, None], xp.resized(decoders, len(slots))
        has, have = xp.any(row > 0, 0, True), xp.any(known > 0, 0, True)
        agrees = ~xp.any((abs(row - known) > rounding * row) & has & have, (0, 1))
        slot, is_filled = xp.argmax(agrees), xp.any(has)
        is_choice = is_filled & (slot < count) & xp.any(has[..., 0] != have[..., slot])
        found = Classes(xp.set_at(found.labels, at, slot), xp.any(agrees), found.had_choice | is_choice)
        decoders = xp.where((slots == slot)[None, None, :] & ~have, row, known)
        return at + 1, xp.where(is_filled, xp.maximum(count, slot + 1), count), decoders, found

    zero = xp.int32(0)
    blank = xp.zeros_like(rows, shape=(*rows.shape[:2], width))
    first = zero, zero, blank, Classes(0 * xp.arange(n_rows, rows), xp.TRUE, xp.FALSE)
    return flow.while_loop(lambda carry: carry[3].fits & (carry[0] < n_rows), place, first)[3]
