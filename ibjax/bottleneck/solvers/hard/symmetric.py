"""The best partition in which row X − 1 − x goes to cluster U − 1 − u when x goes to u."""

import numpy as np
from jax import Array

from ibjax.bottleneck.model.rule import DirectRule, Source
from ibjax.bottleneck.solvers.hard.exact import disjoint_pairs, members_of, split_best
from ibjax.bottleneck.solvers.hard.partition import worth
from ibjax.bottleneck.solvers.hard.runs import best_mirrored_runs, mirrored
from ibjax.numerics import xp
from ibjax.numerics.noise import uniform
from ibjax.tables.base import Table

MOST_EXACT_ROWS, MOST_EXACT_CELLS = 17, 2**24
MISMATCH = 1e-6
"""Of a column's mass."""


def is_symmetric(table: Table) -> Array:
    """Whether reversing the rows only renames each task's labels, with the tasks in order or reversed."""
    cells = Source.of(table).cells()
    n_rows = cells.shape[-1]
    # Two columns that agree in a random average of their cells are taken to be equal.
    probe = uniform(xp.int32(1).astype(np.uint32), xp.arange(n_rows, cells), cells.dtype) ** 4
    own, other = (xp.sort(xp.sum(cells * weights[None, None, :], -1), 0) for weights in (probe, probe[::-1]))
    return xp.stack([(abs(own - image) <= MISMATCH * own).all() for image in (other, other[:, ::-1])]).any()


def has_few_pairs(source: Source) -> bool:
    n_rows = source.rows.n_rows
    return n_rows <= MOST_EXACT_ROWS and 3 ** (n_rows // 2) * source.marginal.size <= MOST_EXACT_CELLS


def best_for_a_bit(source: Source, width: int) -> Array:
    """Labels [X] for binary Y without Z: runs of the rows in order of their odds."""
    cells = source.cells()
    n_rows, index = cells.shape[-1], xp.arange(cells.shape[-1], cells)
    log_odds = xp.nan_to_num(xp.log(cells[1, 0]) - xp.log(cells[0, 0]))
    odds, opposite = log_odds[: n_rows // 2], log_odds[::-1][: n_rows // 2]
    lower = xp.where(odds <= opposite, index[: n_rows // 2], index[::-1][: n_rows // 2])
    lower = lower[xp.argsort(xp.minimum(odds, opposite))]
    order = xp.concatenate([lower, index[n_rows // 2 : (n_rows + 1) // 2], n_rows - 1 - lower[::-1]])
    return xp.set_at(index, order, best_mirrored_runs(cells[..., order], width))


def best_subsets(rule: DirectRule, width: int) -> Array:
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
