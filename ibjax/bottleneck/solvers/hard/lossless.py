"""Joining the rows, or the clusters, that predict alike. It loses nothing, so it is the optimum at λ = 1.

They are compared cell by cell: no finite β tells apart rows that differ by little, or only in their tails.
"""

from typing import NamedTuple

import numpy as np
from jax import Array

from ibjax.bottleneck.model.encoder import UNPLACED
from ibjax.bottleneck.model.precision import is_steep
from ibjax.bottleneck.model.rule import DirectRule
from ibjax.bottleneck.model.tradeoff import Tradeoff
from ibjax.bottleneck.solvers.hard.partition import Partition
from ibjax.bottleneck.solvers.protocol import ClosedForm, Options, Outcome
from ibjax.numerics import flow, xp
from ibjax.numerics.safe import entropy, normalise

MOST_ROWS, MOST_CELLS = 2**14, 2**22
"""Past these, comparing the rows would take longer than the search, which then serves at the largest β."""
CLASSES_AT_ONCE = 64
"""All rows are compared with so many others in one turn, as far as `MOST_CELLS` allows."""
SAME_CELL, SAME_SUM = 4, 1e-13
"""A relative difference is only rounding up to the first times the table's precision, plus the second."""


class Classes(NamedTuple):
    labels: Array
    """[n], numbered in order of their first members; 0 for an empty row."""
    number: Array
    """Of classes. If it passes the width, the labels are not complete."""
    had_choice: Array
    """Whether rows that come with different z agree where they meet. A random encoder may then do better."""


def classes_of(cells: Array, width: int, precision: Array) -> Classes:
    """Each of the n columns of `cells` [Y, Z, n] joins the first class that it agrees with."""
    n_rows, rounding = cells.shape[-1], SAME_CELL * precision + SAME_SUM
    index, batch = xp.arange(n_rows, cells), max(1, min(n_rows, CLASSES_AT_ONCE, MOST_CELLS // cells.size))

    def place(carry: tuple[Array, Classes]) -> tuple[Array, Classes]:
        rows, found = carry
        is_open = found.labels == UNPLACED
        first = xp.argsort(~is_open)[:batch] if batch < n_rows else index
        own, other = rows[..., None], rows[..., None, first]
        has, have = xp.any(own > 0, 0, True), xp.any(other > 0, 0, True)
        agrees = ~xp.any((abs(own - other) > rounding * own) & has & have, (0, 1))
        agrees &= is_open[:, None] & is_open[None, first]
        choice, joins = xp.argmax(agrees, 1), xp.any(agrees, 1)
        is_chosen = xp.any((choice[:, None] == index[None, :batch]) & joins[:, None], 0)
        number = found.number + is_chosen.cumsum(dtype=np.int32)
        placed = Classes(xp.where(joins, number[choice] - 1, found.labels), number[-1], found.had_choice)
        if rows.shape[1] == 1:
            return rows, placed
        # Among rows that lack some z, agreement is not transitive. So a class first takes on a member's z.
        adds = agrees & xp.any(has & ~have, (0, 1))
        member, leader = xp.argmax(adds.ravel()) // batch, first[xp.argmax(adds.ravel()) % batch]
        lacking = (index == leader)[None, None, :] & ~has[..., 0] & xp.any(adds)
        had_choice = found.had_choice | xp.any(agrees & xp.any(has != have, (0, 1)))
        found = flow.select(xp.any(adds), found, placed)._replace(had_choice=had_choice)
        return xp.where(lacking, rows[..., member, None], rows), found

    def running(carry: tuple[Array, Classes]) -> Array:
        return xp.any(carry[1].labels == UNPLACED) & (carry[1].number <= width)

    rows = normalise(cells, 0)
    labels = xp.where(xp.any(rows > 0, (0, 1)), xp.int32(UNPLACED), xp.int32(0))
    return flow.while_loop(running, place, (rows, Classes(labels, xp.int32(0), xp.FALSE)))[1]


def with_lossless(
    is_trivial: Array, constant: Outcome, rule: DirectRule, tradeoff: Tradeoff, options: Options
) -> ClosedForm:
    """The closed forms of a global solver: the constant encoder, and the lossless partition at λ = 1."""
    source, width, n_rows = rule.source, options.n_clusters, rule.source.rows.n_rows
    steep, endless = is_steep(rule, tradeoff, options.limits.tol) & ~is_trivial, rule.beta * np.inf
    # With nothing to check it against, only float64 is trusted to have told the rows apart.
    unknown = xp.where(steep & (rule.beta.dtype != np.float64), endless, 0)
    if n_rows > MOST_ROWS or n_rows * source.marginal.size > MOST_CELLS:
        return ClosedForm(is_trivial, constant, unknown)
    constant = constant._replace(labels=xp.full_like(rule.beta, UNPLACED, np.int32, shape=n_rows))

    def lossless() -> ClosedForm:
        labels, number, had_choice = classes_of(source.cells(), width, options.precision)
        found = Partition.of(rule, source.rows.pad(labels % width), flow.fit(number + 1, width))
        found = found.by_falling(found.mass)
        progress = constant.progress._replace(history=constant.progress.history + source.information())
        own = Outcome.of_distinct(
            found.state, xp.TRUE, endless, progress, labels=source.rows.unpad(found.labels)
        )
        applies = (tradeoff.beta == np.inf) & (number <= width) & ~had_choice
        most = xp.where(had_choice, unknown, xp.where(number <= width, entropy(found.mass, 0), endless))
        return ClosedForm(applies, flow.select(applies, own.filled(constant), constant), most)

    return flow.when(steep, lossless, ClosedForm(is_trivial, constant, unknown))
