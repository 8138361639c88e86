"""The best hard encoder that can be found, at any β."""

import numpy as np
from jax import Array

from ibjax.bottleneck.model.rule import DirectRule
from ibjax.bottleneck.solvers.basin_hopping import Trial, hop
from ibjax.bottleneck.solvers.hard import exact
from ibjax.bottleneck.solvers.hard.partition import Moves, Partition, climb, worth
from ibjax.bottleneck.solvers.perturbations import planting
from ibjax.fixed_point.update import Limits, Progress
from ibjax.numerics import xp


def best_partition(
    rule: DirectRule, starts: list[Array], limits: Limits, progress: Progress, seed: Array, moves: Moves
) -> Trial:
    """Exact for a few rows, where the starts only give the number of clusters; otherwise a local search."""
    width = starts[0].shape[-1]

    def trial(found: Partition, converged: Array, progress: Progress) -> Trial:
        merit = rule.beta * worth(found.state, rule.beta).sum()
        return Trial(found.state, merit, converged, rule.beta * np.inf, progress, found.labels)

    rows = rule.source.rows
    if exact.has_few_rows(rule.source) and not moves.mirrors:
        return trial(Partition.of(rule, rows.pad(exact.best_subsets(rule, width)), width), xp.TRUE, progress)

    def settle(state: Array, progress: Progress, _: Array) -> Trial:
        end = climb(rule, Partition.nearest(rule, state), limits, progress.steps + 1, seed, moves)
        return trial(end.partition, end.done, progress._replace(steps=end.steps))

    hops = planting(rule, width, seed, progress.steps, limits.max_steps)
    _, index = rows.scan(lambda block: (None, block.index))
    return hop(settle, starts, hops, progress, limits.max_steps, rule.rounding, index)


def by_falling_mass(state: Array) -> Array:
    return state[..., xp.argsort(-state.sum((0, 1)))]
