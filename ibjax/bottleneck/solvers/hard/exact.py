"""The best partition by dynamic programming: over subsets of a few rows, or over intervals for binary Y.

In a symmetric partition, row X − 1 − x goes to cluster U − 1 − u when x goes to u.
"""

import numpy as np
from jax import Array

from ibjax.bottleneck.model.rule import DirectRule, Source
from ibjax.bottleneck.solvers.hard.partition import worth
from ibjax.bottleneck.solvers.hard.runs import best_mirrored_runs, mirrored
from ibjax.numerics import flow, xp
from ibjax.numerics.noise import uniform
from ibjax.numerics.safe import normalise
from ibjax.tables.base import Table
from ibjax.tables.kernel import flat

MAX_SUBSET_ROWS, MOST_MIRRORED_ROWS = 12, 17
"""The work is 3^X for each cluster, or 3^(X/2) for each pair of them: about a second at these."""
MAX_SUBSET_CELLS = 2**24
"""Of all the subsets' states together, which are held at once."""
MISMATCH = 1e-6
"""Of a column's mass: what float32 leaves between mirror images."""


def has_few_rows(source: Source) -> bool:
    n_rows = source.rows.n_rows
    return n_rows <= MAX_SUBSET_ROWS and 2**n_rows * source.marginal.size <= MAX_SUBSET_CELLS


def members_of(n_rows: int, like: Array) -> Array:
    """[rows, subsets]: 1 where the row is in the subset, whose number has a bit for each row."""
    subsets = xp.arange(2**n_rows, like)
    return ((subsets[None, :] >> xp.arange(n_rows, like)[:, None]) & 1).astype(like.dtype)


def disjoint_pairs(n_rows: int, like: Array) -> tuple[Array, Array]:
    """Every pair of disjoint subsets: each row is in the first, in the second, or in neither."""
    first = second = xp.arange(1, like)
    for row in range(n_rows):
        first, second = (
            xp.concatenate([first, first + 2**row, first]),
            xp.concatenate([second, second, second + 2**row]),
        )
    return first, second


def split_best(alone: Array, rest: Array, count: int) -> Array:
    """The `count` disjoint subsets with the most worth `alone`, plus `rest` of the rows that are left."""
    subsets, (first, second) = (
        xp.arange(len(alone), alone),
        disjoint_pairs(len(alone).bit_length() - 1, alone),
    )

    def one_more(best: Array, _: Array) -> tuple[Array, Array]:
        return xp.max_at(xp.full_like(best, -np.inf), first + second, alone[first] + best[second]), best

    def take(left: Array, best: Array) -> tuple[Array, Array]:
        inside = (subsets & ~left) == 0
        cluster = xp.argmax(xp.where(inside, alone + best[left & ~subsets], -np.inf))
        return left - cluster, cluster

    _, bests = flow.scan(one_more, rest, np.arange(count))
    return flow.scan(take, subsets[-1], bests[::-1])[1]


def best_subsets(rule: DirectRule, width: int) -> Array:
    """Labels [X] of the best partition into at most `width` clusters. It takes 3^X steps a cluster."""
    cells, n_rows = rule.source.cells(), rule.source.rows.n_rows
    members = members_of(n_rows, cells)
    none_left = xp.where(xp.arange(2**n_rows, cells) == 0, 0, -np.inf).astype(cells.dtype)
    clusters = split_best(worth(xp.matmul(cells, members), rule.beta), none_left, min(width, n_rows))
    return xp.argmax(members[:, clusters], 1)


def best_intervals(source: Source, width: int) -> Array:
    """Labels [X] of the most relevant partition for binary Y without Z, rising with p(y = 1|x).

    The optimum cuts the sorted rows into intervals, and the best last cut never falls as rows are added.
    So the cuts for all ends are found by halving, in X·log X steps for each cluster.
    """
    cells = flat(source.cells()).T
    shares = normalise(cells, 1)
    order = xp.argsort(xp.log(shares[:, 1]) - xp.log(shares[:, 0]))
    cells, n_rows = cells[order], len(cells)
    # Each label is summed from the end where it is rare, which keeps the digits of the tails.
    ones = xp.pad(cells[:, 1].cumsum(), (1, 0))
    zeros = xp.pad(cells[::-1, 0].cumsum()[::-1], (0, 1))
    n_levels = n_rows.bit_length()
    cuts, halves = xp.arange(n_rows + 1, cells), xp.arange(2 ** (n_levels - 1), cells)
    endless = cells.dtype.type(np.inf)

    def interval(start: Array, end: Array) -> Array:
        end = xp.minimum(end, n_rows)
        state = xp.maximum(xp.stack([zeros[start] - zeros[end], ones[end] - ones[start]]), 0)
        return xp.where(start <= end, worth(state[:, None, :], endless), -np.inf)

    def one_more(best: Array, _: Array) -> tuple[Array, Array]:
        def halve(level: Array, last_cut: Array) -> Array:
            """Solve the ends midway between those already solved, whose cuts bound theirs."""
            half, beyond = (len(halves) >> level).astype(np.int32), len(last_cut) - 1
            # The places that this level does not need all write the last cut again, which is `n_rows`.
            is_used = halves < 1 << level
            ends = xp.where(is_used, (2 * halves + 1) * half, beyond)
            low, high = (last_cut[xp.where(is_used, ends + side, beyond)] for side in (-half, half))
            owner = xp.searchsorted(high, cuts)
            values = best + interval(cuts, ends[owner])
            top = xp.max_at(best[low] + interval(low, ends), owner, values)
            return xp.set_at(last_cut, ends, xp.max_at(low, owner, xp.where(values >= top[owner], cuts, 0)))

        bounds = xp.set_at(xp.zeros_like(cuts, shape=2**n_levels + 1), -1, n_rows)
        last_cut = flow.repeat(n_levels, halve, bounds)[: n_rows + 1]
        return best[last_cut] + interval(last_cut, cuts), last_cut

    n_cuts = min(width, n_rows) - 1
    if not n_cuts:
        return xp.zeros_like(cuts[1:])
    _, last_cuts = flow.scan(one_more, interval(xp.zeros_like(cuts), cuts), np.arange(n_cuts))
    _, starts = flow.scan(lambda end, last_cut: (last_cut[end],) * 2, cuts[-1], last_cuts[::-1])
    labels = xp.add_at(xp.zeros_like(cuts), starts, 1).cumsum(dtype=np.int32)[:-1]
    return xp.set_at(xp.zeros_like(labels), order, labels)


def is_symmetric(table: Table) -> Array:
    """Whether reversing the rows only renames each task's labels, with the tasks in order or reversed."""
    cells = Source.of(table).cells()
    n_rows = cells.shape[-1]
    # Two columns that agree in a random average of their cells are taken to be equal.
    powers = uniform(xp.int32(1).astype(np.uint32), xp.arange(n_rows, cells), cells.dtype) ** 4
    # Summed in the same order, mirror images round alike however many rows there are.
    own, other = (xp.sort(xp.sum(rows * powers[None, None, :], -1), 0) for rows in (cells, cells[..., ::-1]))
    return xp.stack([(abs(own - image) <= MISMATCH * own).all() for image in (other, other[:, ::-1])]).any()


def has_few_pairs(source: Source) -> bool:
    n_rows = source.rows.n_rows
    return n_rows <= MOST_MIRRORED_ROWS and 3 ** (n_rows // 2) * source.marginal.size <= MAX_SUBSET_CELLS


def best_mirrored_intervals(source: Source, width: int) -> Array:
    """Labels [X] for binary Y without Z: runs of the rows in order of their odds."""
    cells = source.cells()
    n_rows, index = cells.shape[-1], xp.arange(cells.shape[-1], cells)
    log_odds = xp.nan_to_num(xp.log(cells[1, 0]) - xp.log(cells[0, 0]))
    odds, opposite = log_odds[: n_rows // 2], log_odds[::-1][: n_rows // 2]
    lower = xp.where(odds <= opposite, index[: n_rows // 2], index[::-1][: n_rows // 2])
    lower = lower[xp.argsort(xp.minimum(odds, opposite))]
    order = xp.concatenate([lower, index[n_rows // 2 : (n_rows + 1) // 2], n_rows - 1 - lower[::-1]])
    return xp.set_at(index, order, best_mirrored_runs(cells[..., order], width))


def best_mirrored_subsets(rule: DirectRule, width: int) -> Array:
    """Labels [X]. Each pair of mirrored rows joins a pair of clusters, one way round or the other."""
    cells = rule.source.cells()
    n_rows, half, middle = cells.shape[-1], cells.shape[-1] // 2, width // 2
    members, (upright, turned) = members_of(half, cells), disjoint_pairs(half, cells)
    near, far = (xp.matmul(part[..., :half], members) for part in (cells, cells[..., ::-1]))
    worths = 2 * worth(near[..., upright] + far[..., turned], rule.beta * np.inf)
    alone = xp.max_at(xp.full_like(members[0], -np.inf), upright + turned, worths)
    centre = worth(near + far + cells[..., half : half + 1] * (n_rows % 2), rule.beta * np.inf)
    rest = centre if width % 2 else xp.where(xp.any(members > 0, 0), -np.inf, 0).astype(cells.dtype)
    clusters = split_best(alone, rest, min(middle, half))
    turns = turned[xp.argmax(xp.where((upright + turned)[None, :] == clusters[:, None], worths, -np.inf), 1)]
    labels = xp.where(xp.any(members[:, clusters] > 0, 1), xp.argmax(members[:, clusters], 1), middle)
    labels = xp.where(xp.any(members[:, turns] > 0, 1), width - 1 - labels, labels)
    return mirrored(xp.resized(labels, n_rows), width)
