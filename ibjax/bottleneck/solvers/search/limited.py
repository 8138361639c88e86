"""Basin hopping under a limit on clusters, where the search's swaps keep leading back to the same ones."""

from jax import Array

from ibjax.bottleneck.model.tradeoff import largest_beta
from ibjax.bottleneck.solvers.basin_hopping import Perturbation, Trial
from ibjax.bottleneck.solvers.hard.quantizer import most_relevant
from ibjax.bottleneck.solvers.perturbations import perturb, reseed
from ibjax.bottleneck.solvers.search.rounds import Search
from ibjax.fixed_point.update import Progress
from ibjax.numerics import flow, xp
from ibjax.numerics.noise import fold_in

WORK, FAILURES_A_CLUSTER, MOST_FAILURES = 3e7, 20, 100
"""√(WORK / the multiplications in a pass) tries may fail, up to so many for each cluster, and in all. The
reliability study measures what that misses."""
FIRST_STEPS, STEPS_A_TRY = 300, 100
"""Soft encoders are slow to converge and have few local optima, so the tries also have a budget of steps."""
MOST_QUANTISED = 2**28
"""The most multiplications in a pass at which the best partition is sought: it takes hundreds of passes."""
PERTURB_EVERY = 3
"""Reseeding clusters suits soft encoders, and perturbing rows suits nearly hard ones."""


def perturbation_at_limit(search: Search) -> Perturbation | None:
    """The first try is the partition that `quantize` finds. The others reseed clusters or perturb rows."""
    rule, max_steps = search.rule, search.limits.max_steps
    if not search.can_bind or search.n_clusters == 1 or search.work > MOST_QUANTISED:
        return None
    patience = min(int((WORK / search.work) ** 0.5), FAILURES_A_CLUSTER * search.n_clusters, MOST_FAILURES)
    budget = xp.minimum(FIRST_STEPS + STEPS_A_TRY * patience, max_steps // 2)

    def is_wanted(best: Trial, number: Array, failures: Array, spent: Array) -> Array:
        return best.limit_active & ((number == 0) | ((failures < patience) & (spent < budget)))

    def quantised(best: Trial) -> tuple[Array, Array]:
        hard = rule._replace(beta=0 * rule.beta + largest_beta(rule.beta.dtype))
        limits = search.limits._replace(max_steps=(max_steps - best.progress.steps) // 4 * 3)
        unspent = Progress(xp.int32(0), best.progress.history[:0])
        found = most_relevant(hard, search.n_clusters, limits, unspent, search.seed)
        return found.state, found.progress.steps

    def apply(best: Trial, number: Array) -> tuple[Array, Array]:
        given = rule, best.state, fold_in(search.seed, -number)
        moved = flow.branch(number % PERTURB_EVERY == 0, lambda: perturb(*given), lambda: reseed(*given))
        return flow.when(number == 0, lambda: quantised(best), (moved, xp.int32(0)))

    return Perturbation(apply, is_wanted)
