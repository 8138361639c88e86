"""The hops of the cluster search. At a limit on clusters, its swaps keep leading back to the same ones."""

from dataclasses import replace

from jax import Array

from ibjax.bottleneck.model.rule import DirectRule
from ibjax.bottleneck.model.tradeoff import largest_beta
from ibjax.bottleneck.solvers.basin_hopping import Hops, Trial
from ibjax.bottleneck.solvers.hard.quantizer import most_relevant
from ibjax.bottleneck.solvers.protocol import Options
from ibjax.bottleneck.solvers.search import moves, rounds
from ibjax.fixed_point.update import Progress
from ibjax.numerics import flow, xp
from ibjax.numerics.noise import fold_in

HOP_WORK, HOPS_A_CLUSTER, MOST_PATIENCE = 3e7, 20, 100
"""√(HOP_WORK / the multiplications in a pass) hops may fail, up to so many for each cluster, and in all."""
FIRST_STEPS, STEPS_A_HOP = 300, 100
"""Soft encoders are slow to settle and have few local optima, so hops also have a budget of steps."""
MOST_QUANTISED = 2**28
"""The most multiplications in a pass at which the best partition is sought."""
SHAKE_EVERY = 3
"""Replanting suits soft encoders, and shaking nearly hard ones."""


def escapes(rule: DirectRule, options: Options) -> Hops | None:
    """The first hop is to the partition that `quantize` finds. The others reseed clusters or perturb rows."""
    work, max_steps = rounds.work(rule, options), options.limits.max_steps
    is_limited = rounds.can_bind(rule, options) and not options.may_widen
    if not is_limited or options.n_clusters == 1 or work > MOST_QUANTISED:
        return None
    patience = min(int((HOP_WORK / work) ** 0.5), HOPS_A_CLUSTER * options.n_clusters, MOST_PATIENCE)
    budget = xp.minimum(FIRST_STEPS + STEPS_A_HOP * patience, max_steps // 2)

    def is_hopeful(best: Trial, number: Array, failures: Array, spent: Array) -> Array:
        return best.limit_active & ((number == 0) | ((failures < patience) & (spent < budget)))

    def quantised(best: Trial) -> tuple[Array, Array]:
        hard = rule._replace(beta=0 * rule.beta + largest_beta(rule.beta.dtype))
        limits = options.limits._replace(max_steps=(max_steps - best.progress.steps) // 4 * 3)
        unspent = Progress(xp.int32(0), best.progress.history[:0])
        found, _, progress = most_relevant(hard, replace(options, limits=limits), unspent)
        return found.state, progress.steps

    def disturb(best: Trial, number: Array) -> tuple[Array, Array]:
        seed = fold_in(options.seed, -number)
        moved = flow.branch(
            number % SHAKE_EVERY == 0,
            lambda: moves.perturb(rule, best.state, seed),
            lambda: moves.reseed(rule, best.state, seed),
        )
        return flow.when(number == 0, lambda: quantised(best), (moved, xp.int32(0)))

    return Hops(disturb, is_hopeful)
