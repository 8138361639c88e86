"""The best hard encoder that can be found, at any β."""

import jax.numpy as jnp
from jax import Array

from ibjax.bottleneck.model.rule import DirectRule
from ibjax.bottleneck.solvers.hard import exact
from ibjax.bottleneck.solvers.hard.hopping import Settled, hop
from ibjax.bottleneck.solvers.hard.partition import Partition, climb, worth
from ibjax.fixed_point.update import Limits


def best_partition(
    rule: DirectRule, starts: list[Array], limits: Limits, steps: Array, seed: Array
) -> Settled:
    """Exact for a few rows, where the starts only give the number of clusters; otherwise a local search."""
    width = starts[0].shape[-1]

    def merit(state: Array) -> Array:
        return rule.beta * worth(state, rule.beta).sum()

    if exact.has_few_rows(rule.source):
        state = exact.best_subsets(rule, width)
        return Settled(state, merit(state), jnp.array(True), steps)

    def settle(state: Array, steps: Array) -> Settled:
        end = climb(rule, Partition.nearest(rule, state), limits, steps + 1, seed)
        return Settled(end.partition.state, merit(end.partition.state), end.done, end.steps)

    return hop(rule, settle, starts, steps, limits.max_steps, seed)


def by_falling_mass(state: Array) -> Array:
    return state[..., jnp.argsort(-state.sum((0, 1)))]
