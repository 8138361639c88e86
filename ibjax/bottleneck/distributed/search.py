"""The search over which columns are on and how many clusters each has, as β rises. It runs on the host."""

import math
from collections.abc import Iterator
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from ibjax.bottleneck.distributed import moves
from ibjax.bottleneck.distributed.fixed_point import fixed_point
from ibjax.bottleneck.distributed.moves import Encoders
from ibjax.bottleneck.distributed.rows import CodedRows

MAX_CELLS, MAX_ENTRIES = 4096, 2**17
"""The most combinations of clusters, and the most entries (z, y, u) of a decoder. Time follows them."""
SMALL_CELLS, RANDOM_STARTS = 256, 8
"""With so few combinations of levels, every set of columns starts from the identity, and all at random."""
SURE_INTERACTION = 5
"""In standard deviations. The best of 20,000 sets reaches about 4 by chance."""
CHANCE = 0.75
"""Nats charged for a degree of freedom: between chance's mean of a half, and Akaike's one."""


class Effort(NamedTuple):
    tol: float
    steps: int
    trial_steps: int
    least_gain: float


ROUGH, FINE = Effort(1e-3, 30, 4, 2e-5), Effort(1e-8, 2000, 30, 1e-9)
"""On the way to a point and in the folds; and at a trade-off that was asked for."""


class Allocation(NamedTuple):
    encoders: Encoders
    fit: Any
    freedom: int
    """About how many numbers were fitted: those of the decoder's filled cells, and one for each level."""


class ColumnSearch:
    """`point` is the best found at the last β. With `is_penalised`, a move must gain more than noise."""

    def __init__(self, rows: CodedRows, n_clusters: int, seed: int, is_penalised: bool) -> None:
        self.rows, self.n_clusters, self.rng = rows, n_clusters, np.random.default_rng(seed)
        self.chance = is_penalised * CHANCE / rows.n_labels
        self.most_cells = min(MAX_CELLS, MAX_ENTRIES // rows.outcomes.size)
        self.point, self.is_full = self.solved({}, 1, 0, 0), False
        self.sets = []
        for sureness, own in moves.interactions(rows, self.rng):
            if sureness > (SURE_INTERACTION if is_penalised else 0) and self._fits(own):
                # Where keeping every level just pays, the levels that tell the same merge.
                fit = self.solved(own, 1, 0, 0).fit
                beta = fit.rates.sum() / max(fit.relevance, 1e-9) + 1
                self.sets.append(self.solved(own, beta, ROUGH.tol, ROUGH.steps, ROUGH.least_gain))

    def solved(
        self, encoders: Encoders, beta: float, tol: float, steps: int, slack: float = 1e-9
    ) -> Allocation:
        """A local solve, in which clusters merge wherever that loses no more than `slack`, or must."""
        budget, table, is_merged = min(steps, 10), None, False
        on = {at: encoders[at] for at in sorted(encoders)}
        steps_of = {at: self.rows.columns[at].steps(own) for at, own in on.items()}
        on = {at: own[:, np.unique(steps_of[at], return_index=True)[1]] for at, own in on.items()}
        while True:
            if table is None or 1 in map(len, on.values()):
                on = {at: own for at, own in on.items() if len(own) > 1}
                table = self.rows.table({at: steps_of[at] for at in on})
            fit: Any = fixed_point(table, [*on.values()], beta, tol, 0 if is_merged else budget)  # type: ignore[list-item]
            on = dict(zip(on, fit.encoders, strict=True))
            gain, merged = moves.best_merge(on, fit.joint, table.margins, beta, self.n_clusters)
            if budget and gain > -slack:
                on, is_merged = merged, True
            elif is_merged or (fit.residual > tol and (steps := steps - budget) > 0):
                budget, is_merged = min(2 * budget, steps), False
            else:
                freedom = moves.freedom(fit.joint, self.chance) + sum(own.shape[1] for own in on.values())
                return Allocation({at: own[:, steps_of[at]] for at, own in on.items()}, fit, freedom)

    def advance(self, beta: float, effort: Effort) -> Allocation:
        """Take the first move that gains, until none does. `is_full` tells if one was too large to try."""
        slack = effort.least_gain / 2
        self.point = self.solved(self.point.encoders, beta, effort.tol, effort.steps, slack)
        others, self.is_full = self._rearrangements(beta, effort), False

        def improves(encoders: Encoders) -> bool:
            if not self._fits(encoders):
                return False
            tried = self.solved(encoders, beta, effort.tol, effort.trial_steps, slack)
            needed = effort.least_gain + self.chance * max(tried.freedom - self.point.freedom, 0)
            if is_better := tried.fit.score(beta) > self.point.fit.score(beta) + needed:
                self.point = self.solved(tried.encoders, beta, effort.tol, effort.steps, slack)
            return is_better

        while beta > 1 and (any(map(improves, self._splits(beta, effort))) or any(map(improves, others))):
            pass
        return self.point

    def _fits(self, encoders: Encoders) -> bool:
        return math.prod(map(len, encoders.values())) <= self.most_cells

    def _splits(self, beta: float, effort: Effort) -> list[Encoders]:
        found = moves.splits(self.rows, self.point.encoders, beta, self.chance, self.rng)
        found = [(gain, own) for gain, own in found if max(map(len, own.values())) <= self.n_clusters]
        self.is_full = any(gain > effort.least_gain and not self._fits(own) for gain, own in found)
        return [
            own for gain, own in found if (gain > effort.least_gain or effort is FINE) and self._fits(own)
        ][:3]

    def _rearrangements(self, beta: float, effort: Effort) -> Iterator[Encoders]:
        """The moves that no split reaches. Each is made from the point of that moment."""
        for alone, fit, _ in self.sets:
            is_due = effort is FINE or fit.relevance / 4 < fit.rates.sum() / beta < fit.relevance * 1.2
            if is_due and not alone.keys() <= self.point.encoders.keys():
                yield self.point.encoders | alone
            if effort is FINE or fit.score(beta) > self.point.fit.score(beta):
                yield alone
        yield from moves.swaps(self.rows, self.point.encoders)
        sizes = {at: len(own.levels) for at, own in enumerate(self.rows.columns) if len(own.levels) > 1}
        if effort is FINE and math.prod(sizes.values()) <= SMALL_CELLS:
            for size in range(len(sizes), 0, -1):
                for used in combinations(sizes, size):
                    yield {at: 0.99 * np.eye(sizes[at]) + 0.01 / sizes[at] for at in used}
            for _ in range(RANDOM_STARTS):
                yield {at: self.rng.dirichlet([0.2] * min(size, 3), size).T for at, size in sizes.items()}
