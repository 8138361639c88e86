"""The best hard encoder that can be found, at any β."""

import jax
import numpy as np
from jax import Array

from ibjax.bottleneck.model.rule import DirectRule, count_live
from ibjax.bottleneck.solvers.basin_hopping import Perturbation, Trial, basin_hopping
from ibjax.bottleneck.solvers.hard import exact
from ibjax.bottleneck.solvers.hard.partition import SLOTS_AT_ONCE, Moves, Partition, local_search, worth
from ibjax.bottleneck.solvers.perturbations import reseed
from ibjax.fixed_point.update import Limits, Progress
from ibjax.numerics import xp
from ibjax.numerics.noise import fold_in
from ibjax.tables import kernel

REMOVALS = 0.2
"""The share of tries that take a cluster out. Local moves can start a new one, but seldom empty one."""
PATIENCE = 20
"""Failed tries, for each cluster in use and two more, after which the search ends."""
WORK, JOINING_WORK, LEAST_STEPS = 5e8, 2e7, 100
"""The cells times clusters that the tries may visit: a few seconds' worth. Where clusters come and go, the
local search alone does as well on all but small tables. Under so many steps, there are none."""


def as_trial(rule: DirectRule, found: Partition, converged: Array, progress: Progress) -> Trial:
    merit = rule.beta * worth(found.state, rule.beta).sum()
    return Trial(found.state, merit, converged, rule.beta * np.inf, progress, found.labels)


def known_trial(rule: DirectRule, labels: Array, width: int, progress: Progress) -> Trial:
    """Of labels [X] that are known to be best."""
    return as_trial(rule, Partition.of(rule, rule.source.rows.pad(labels), width), xp.TRUE, progress)


def best_partition(
    rule: DirectRule, starts: list[Array], limits: Limits, progress: Progress, seed: Array, moves: Moves
) -> Trial:
    """Exact for a few rows, where the starts only give the number of clusters; otherwise a local search."""
    width = starts[0].shape[-1]
    if exact.has_few_rows(rule.source) and not moves.mirrors:
        return known_trial(rule, exact.best_subsets(rule, width), width, progress)

    def solve(state: Array, progress: Progress, _: Array) -> Trial:
        end = local_search(rule, Partition.nearest(rule, state), limits, progress.steps + 1, seed, moves)
        return as_trial(rule, end.partition, end.done, progress._replace(steps=end.steps))

    perturbation = reseeding(rule, width, seed, limits.max_steps - progress.steps, moves.joins)
    index = kernel.per_row(rule.source.rows, lambda block: block.index)
    return basin_hopping(solve, starts, perturbation, progress, limits.max_steps, rule.rounding, index)


def reseeding(
    rule: DirectRule, width: int, seed: Array, steps_left: Array, joins: bool
) -> Perturbation | None:
    stored_cells = max(leaf.size for leaf in jax.tree.leaves(rule.source.rows))
    allowance = (JOINING_WORK if joins else WORK) / (stored_cells + rule.source.marginal.size)
    least_width = max(min(width, SLOTS_AT_ONCE), width // 8)
    if allowance < LEAST_STEPS * least_width or width == 1:
        return None

    def is_wanted(best: Trial, _: Array, failures: Array, spent: Array) -> Array:
        n_live = count_live(best.state)
        affordable = xp.minimum(int(allowance) // xp.maximum(n_live, least_width), steps_left // 2)
        return (failures < PATIENCE * (n_live + 2)) & (spent < affordable)

    return Perturbation(
        lambda best, number: (reseed(rule, best.state, fold_in(seed, number + 1), REMOVALS), 0), is_wanted
    )
