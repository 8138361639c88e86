"""What the search tries: splitting a cluster, merging two, swapping a column, and sets that interact."""

import math
from collections.abc import Iterator
from itertools import combinations
from typing import Any

import numpy as np

from ibjax.bottleneck.distributed.fixed_point import xlogx
from ibjax.bottleneck.distributed.rows import CodedRows
from ibjax.numerics.safe import normalise, safe_divide

Encoders = dict[int, np.ndarray]
"""P(u|x) [K, X] of the columns that are on, by their position."""
LEAST_DRAWS, SCREENED_ROWS = 20_000, 4000
"""Draws of (row, u) that judge a split, and rows that judge an interaction. Both only propose."""
SCREENED_COLUMNS = {2: 300, 3: 50, 4: 20}
"""By a set's size: among how many columns, the strongest alone, it is sought. This bounds the time."""
THRESHOLD_FREEDOM = 6
"""The best of a hundred thresholds adds about so much to a χ² by chance."""
_SLOPES, _OFFSETS = np.array([0.25, 0.5, 1, 2, 4])[:, None, None], np.array([-2, 0, 2])[:, None]
"""Of the soft splits that are tried, in logits: from one that barely starts to one that is nearly hard."""


def _draws(rows: CodedRows, encoders: Encoders, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Entries of q(row, z, y, u) as their rows, places in the joint, and masses. Light ones are sampled."""
    row, place, mass = np.arange(len(rows.mass)), rows.outcome, rows.mass
    least = 1 / max(len(mass), LEAST_DRAWS)
    for column, encoder in encoders.items():
        spread = (encoder.T[rows.levels[column, row]] * mass[:, None]).ravel()
        reached = np.floor(np.cumsum(np.minimum(spread / least, 1)) + rng.random())
        source, cluster = np.divmod(kept := np.flatnonzero(np.diff(reached, prepend=0)), len(encoder))
        row, place, mass = row[source], place[source] * len(encoder) + cluster, spread[kept].clip(least)
    return row, place, mass


def freedom(joint: np.ndarray, chance: float) -> int:
    """The free numbers of the decoder of q(z, y, u), in cells that hold a good part of a sample."""
    return int(((joint > chance / 4).sum(1) - 1).clip(0).sum())


def _split_figures(table: Any, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The relevance and the rate that a cluster gains if it is split by each of the `shares` [splits, X]."""
    both, whole, margin = np.stack([shares, 1 - shares]), table.sum(0), table.sum((2, 3))
    parts = (both @ table.reshape(len(table), -1)).reshape(2, len(shares), *whole.shape)
    relevance = xlogx(parts).sum((0, 2, 3, 4)) - xlogx(parts.sum(3)).sum((0, 2, 3))
    rate = xlogx(both).sum(0) @ margin.sum(1) - xlogx(both @ margin).sum((0, 2)) + xlogx(margin.sum(0)).sum()
    return relevance - xlogx(whole).sum() + xlogx(whole.sum(1)).sum(), rate


def _best_split(table: Any, beta: float, chance: float, is_stepped: bool) -> tuple[float, np.ndarray]:
    """The gain, and each level's share, of the best split of a cluster's p(x, z, y, other clusters).

    Splits run along the levels' leading residual, or across the best threshold of a stepped column. `chance`
    is the relevance charged for each degree of freedom.
    """
    mass, whole = table.sum((1, 2, 3)), table.sum(0)
    residual: Any = table - table.sum(2, keepdims=True) * normalise(whole, 1)
    residual = (residual / np.sqrt(whole + 1e-300)).reshape(len(mass), -1)
    along: Any
    if is_stepped:
        below = mass.cumsum()[:-1] / mass.sum()
        squares = safe_divide(np.square(residual.cumsum(0)[:-1]).sum(1), below * (1 - below) + 1e-6)
        along, choices = (np.arange(len(mass)) > squares.argmax()) * 2.0 - 1, THRESHOLD_FREEDOM
    else:
        residual, choices = safe_divide(residual.T, np.sqrt(mass)), int(np.count_nonzero(mass)) - 2
        along = residual[np.square(residual).sum(1).argmax()]
        for _ in range(8):
            along = (along := residual @ along @ residual) / (np.linalg.norm(along) + 1e-300)
        along = safe_divide(along * np.sqrt(mass.sum()), np.sqrt(mass))
    soft = (1 + np.tanh((_SLOPES * along + _OFFSETS) / 2).reshape(-1, len(mass))) / 2
    cuts = np.unique(along)
    shares = np.vstack([soft, along > cuts[: -1 : -(-len(cuts) // 16), None]])
    relevance, rate = _split_figures(table, shares)
    noise = chance * (freedom(whole, chance) + choices)
    gain = relevance * (1 - noise / max(relevance.max(), 1e-12)) - rate / beta
    return gain.max(), shares[gain.argmax()].clip(1e-3, 1 - 1e-3)


def splits(rows: CodedRows, encoders: Encoders, beta: float, chance: float, rng: Any) -> list[tuple]:
    """Each cluster's best split, as its estimated gain and the encoders; a column that is off has one."""
    (row, place, mass), widths, found = _draws(rows, encoders, rng), [*map(len, encoders.values())], []
    size = rows.outcomes.size * math.prod(widths)
    for at, column in enumerate(rows.columns):
        encoder = encoders.get(at, np.ones((1, n_levels := len(column.levels))))
        table = np.bincount(rows.levels[at, row] * np.intp(size) + place, mass, n_levels * size)
        before = math.prod(len(own) for other, own in encoders.items() if other < at)
        table = table.reshape(n_levels, *rows.outcomes.shape, before, len(encoder), -1)
        for cluster in range(len(encoder)) if n_levels > 1 and len(encoder) <= n_levels else ():
            own = table[..., cluster, :].reshape(*table.shape[:3], -1)
            if own.any():
                own = own.compress(np.any(own.any(0), (0, 1)), -1)
                gain, share = _best_split(own, beta, chance, column.is_stepped)
                halves = encoder[cluster] * [share, 1 - share]
                found.append((gain, encoders | {at: np.vstack([np.delete(encoder, cluster, 0), halves])}))
    return sorted(found, key=lambda split: -split[0])


def best_merge(encoders: Encoders, joint: Any, margins: tuple, beta: float, most: int) -> tuple:
    """The gain of the best merge of two clusters, or +inf past `most` in a column; and the encoders after."""

    def rise(parts: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        """For each pair of parts [K, m], how much each p·log p rises if they are added up."""
        return xlogx(parts[pairs].sum(1)) - xlogx(parts)[pairs].sum(1)

    best, joint = (-np.inf, encoders), joint.reshape(*joint.shape[:2], *map(len, encoders.values()))
    for axis, ((column, encoder), margin) in enumerate(zip(encoders.items(), margins, strict=True), 2):
        parts, pairs = joint.swapaxes(0, axis), np.array([*combinations(range(len(encoder)), 2)])
        rate = rise(encoder, pairs) @ margin.sum(1) - rise(encoder @ margin, pairs).sum(1)
        kept, given = (rise(own.reshape(len(own), -1), pairs).sum(1) for own in (parts, parts.sum(1)))
        gains = kept - given - rate / beta
        if (gain := np.inf if len(encoder) > most else gains.max()) > best[0]:
            pair = pairs[gains.argmax()]
            best = gain, encoders | {column: np.vstack([np.delete(encoder, pair, 0), encoder[pair].sum(0)])}
    return best


def swaps(rows: CodedRows, encoders: Encoders) -> Iterator[Encoders]:
    """Each column's clusters, handed to the two others that can best imitate them, as near-copies can."""
    for column, encoder in encoders.items():
        spread, imitations = encoder[:, rows.levels[column]] * rows.mass, []
        for other in set(range(len(rows.columns))) - encoders.keys():
            steps = np.arange(len(rows.columns[other].levels))
            steps = steps * 8 // len(steps) if rows.columns[other].is_stepped else steps
            levels = steps[rows.levels[other]]
            table = np.stack([np.bincount(levels, own, steps[-1] + 1) for own in spread])
            told = xlogx(table).sum() - xlogx(table.sum(0)).sum() - xlogx(table.sum(1)).sum()
            imitations.append((told, other, (table + 1e-12)[:, steps] / (table + 1e-12).sum(0)[steps]))
        rate = xlogx(encoder).sum(0)[rows.levels[column]] @ rows.mass - xlogx(spread.sum(1)).sum()
        for told, other, imitation in sorted(imitations, reverse=True)[:2]:
            if told > rate / 4:
                yield {at: own for at, own in encoders.items() if at != column} | {other: imitation}


def interactions(rows: CodedRows, rng: np.random.Generator) -> list[tuple[float, Encoders]]:
    """The two sets of each size that most surely tell more together than apart, in standard deviations.

    Each comes with encoders that keep its coarse levels apart: quartiles, or the commonest labels.
    """
    coarse = []
    for column, levels in zip(rows.columns, rows.levels, strict=True):
        mass: Any = np.bincount(levels, rows.mass, len(column.levels))
        ranks = np.argsort(np.argsort(-mass)).clip(max=11)
        coarse.append(ranks if column.edges is None else np.arange(len(mass)) * 4 // len(mass))
    some = rng.permutation(len(rows.mass))[:SCREENED_ROWS]
    codes = np.stack([own[levels[some]] for own, levels in zip(coarse, rows.levels, strict=True)])
    mass, outcome, widths = rows.mass[some] / rows.mass[some].sum(), rows.outcome[some], codes.max(1) + 1
    n_samples, found = min(rows.n_labels, 2**53) * rows.mass[some].sum(), []

    totals: Any = np.bincount(outcome, mass, rows.outcomes.size).reshape(rows.outcomes.shape)
    shares = normalise(totals, 1)
    inverse, free_labels = safe_divide(1.0, shares), (np.count_nonzero(shares, axis=1) - 1).clip(0)

    def measured(columns: tuple[int, ...]) -> tuple[float, float]:
        """Pearson's χ² less its degrees of freedom, and those. Unlike G, it is fair to sparse cells."""
        place, size = outcome, 1
        for column in columns:
            place, size = place * widths[column] + codes[column], size * widths[column]
        table = np.bincount(place, mass, shares.size * size).reshape(*shares.shape, size)
        given = table.sum(1)
        ratio = ((inverse[:, None] @ table**2)[:, 0] / (given + 1e-300)).sum()
        freedom = ((given > 0).sum(1) - 1) @ free_labels
        return n_samples * (ratio - 1) - freedom, freedom

    known: dict[tuple, tuple] = {(at,): measured((at,)) for at in np.flatnonzero(widths > 1).tolist()}
    ranked = [own[0] for own in sorted(known, key=lambda own: -known[own][0])]
    for order, n_columns in SCREENED_COLUMNS.items():
        scores = []
        for own in combinations(sorted(ranked[:n_columns]), order):
            if math.prod(widths[at] for at in own) <= min(len(some), 2**16 // rows.outcomes.size):
                told, freedom = known[own] = measured(own)
                apart = max(known[own[:at] + own[at + 1 :]][0] + known[own[at],][0] for at in range(order))
                scores.append(((told - max(apart, 0)) / math.sqrt(2 * freedom + 1), own))
        found += sorted(scores)[-2:]
    return [(score, {at: np.eye(coarse[at].max() + 1)[:, coarse[at]] for at in own}) for score, own in found]
