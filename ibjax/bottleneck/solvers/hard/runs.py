"""The best partition into runs of rows, for any Y and Z, by dynamic programming in X² steps a cluster."""

import numpy as np
from jax import Array

from ibjax.numerics import flow, xp
from ibjax.numerics.safe import epsilon, floor
from ibjax.tables.kernel import flat

ENDS_AT_ONCE = 40
"""The costs of the runs that end at so many rows stay in the cache while every cluster uses them."""


def _worths(first: Array, second: Array) -> Array:
    """[n, m]: −H(Y|U,Z) in nats of each sum of a cluster of [Y, Z, n] and one of [Y, Z, m]."""

    def add_column(total: Array, parts: tuple[Array, Array]) -> tuple[Array, None]:
        sums = xp.maximum(parts[0][:, None] + parts[1][None, :], floor(first.dtype))
        return total + sums * xp.log(sums), None

    blank = xp.zeros_like(first, shape=(first.shape[-1], second.shape[-1]))
    sides, _ = flow.scan(add_column, blank, (xp.sum(first, 0), xp.sum(second, 0)))
    return flow.scan(add_column, -sides, (flat(first), flat(second)))[0]


def _own_worths(cells: Array) -> Array:
    return _worths(0 * cells[..., :1], cells)[0]


def _tables(cells: Array, n_runs: int) -> tuple[Array, Array]:
    """For each end: the best worth of the rows before it, and [runs, ends] where the last run then starts."""
    n_blocks = -(-cells.shape[-1] // ENDS_AT_ONCE)
    cells, size = xp.packed(xp.resized(cells, n_blocks * ENDS_AT_ONCE + 1)), n_blocks * ENDS_AT_ONCE + 1
    steps, first = xp.arange(ENDS_AT_ONCE, cells), xp.arange(size, cells) == 0

    apart = xp.pad(_own_worths(cells).cumsum(), (1, 0))
    # A longer run loses more, and none of the best runs loses more than all those of an even partition do.
    mass = xp.sum(cells, (0, 1)).cumsum()
    even = xp.one_hot(xp.minimum(mass / mass[-1] * n_runs, n_runs - 1).astype(np.int32), n_runs, cells.dtype)
    most_lost = apart[-1] - xp.sum(_own_worths(xp.matmul(cells, even))) + size * epsilon(cells.dtype)

    def add_block(block: Array, tables: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        low, (bests, cuts, earliest) = block * ENDS_AT_ONCE, tables
        ends, n_starts = low + steps + 1, flow.fit(low + ENDS_AT_ONCE + 1 - earliest, size)
        starts = xp.maximum(ends[-1] + 1 - n_starts, 0) + xp.arange(n_starts, cells)
        near = cells.take(starts, -1)
        # Summed outwards from the block, so that a light run keeps its digits.
        before = xp.where(starts < low, near, 0)[..., ::-1].cumsum(-1)[..., ::-1]
        within = xp.pad(xp.where(starts < low, 0, near).cumsum(-1), ((0, 0), (0, 0), (1, 0)))
        worths = _worths(within[..., ends - starts[0]], xp.packed(before - within[..., :-1]))
        worths = xp.where(starts[None, :] <= ends[:, None], worths, -np.inf)

        def add_run(best: Array, earlier: Array) -> tuple[Array, tuple[Array, Array]]:
            totals = worths + best[starts][None, :]
            cuts = xp.argmax(totals, 1)
            best = xp.set_at(earlier, ends, totals[steps, cuts])
            return best, (best, cuts)

        _, (bests, found) = flow.scan(add_run, none, bests)
        earliest = starts[xp.argmax(apart[ends[-1]] - apart[starts] - worths[-1] <= most_lost)]
        return bests, xp.set_at(cuts, (slice(None), ends), starts[0] + found), earliest

    none = xp.where(first, 0, -np.inf).astype(cells.dtype)
    blank = xp.tile(none[None], (n_runs, 1))
    bests, cuts, _ = flow.repeat(n_blocks, add_block, (blank, xp.zeros_like(blank, np.int32), xp.int32(0)))
    return bests[-1], cuts


def _labels(cuts: Array, end: Array, n_rows: int) -> Array:
    """Of the runs that end at `end`; the rows after it get the next label."""
    _, starts = flow.scan(lambda end, cut: (cut[end], end), end, cuts[::-1])
    return xp.add_at(xp.zeros_like(starts, shape=n_rows + 1), starts, 1).cumsum(dtype=np.int32)[:-1]


def best_runs(cells: Array, width: int) -> Array:
    """Rising labels [X] for the rows of p(y,z,x). A run may be empty."""
    n_rows = cells.shape[-1]
    _, cuts = _tables(cells, min(width, n_rows))
    return _labels(cuts, xp.arange(n_rows + 1, cells)[-1], n_rows)


def best_mirrored_runs(cells: Array, width: int) -> Array:
    """As `best_runs`, for a symmetric table. With an odd width the middle run is its own mirror image."""
    n_rows, half = cells.shape[-1], cells.shape[-1] // 2
    ends, middle = xp.arange(half + 1, cells), width // 2
    if not half or not middle:
        return xp.zeros_like(ends, shape=n_rows) + middle
    n_runs = min(middle, half)
    best, cuts = _tables(cells[..., :half], n_runs)
    end = ends[-1]
    if width % 2:
        pairs = xp.concatenate(
            [(cells + cells[..., ::-1])[..., :half], cells[..., half : half + 1] * (n_rows % 2)], -1
        )
        end = xp.argmax(2 * best[: half + 1] + _own_worths(pairs[..., ::-1].cumsum(-1)[..., ::-1]))
    return mirrored(xp.resized(_labels(cuts, end, half) + middle - n_runs, n_rows), width)


def mirrored(labels: Array, width: int) -> Array:
    """With the second half of the rows the mirror image of the first."""
    place = 2 * xp.arange(len(labels), labels) + 1 - len(labels)
    return xp.where(place < 0, labels, xp.where(place > 0, width - 1 - labels[::-1], width // 2))
