"""The hops of a search for hard encoders: drop a cluster, or plant one."""

import jax
from jax import Array

from ibjax.bottleneck.model.rule import DirectRule, count_live, is_live
from ibjax.bottleneck.solvers.basin_hopping import Hops, Trial
from ibjax.bottleneck.solvers.hard.partition import SLOTS_AT_ONCE
from ibjax.numerics import xp
from ibjax.numerics.noise import fold_in, uniform
from ibjax.numerics.safe import normalise
from ibjax.tables import kernel
from ibjax.tables.base import Block

PATIENCE = 20
"""Failed hops, for each cluster in use and two more, after which the search ends."""
WORK = 5e8
"""The cells times clusters that the hops may visit: a few seconds' worth."""
LEAST_STEPS = 100
"""A table so large that the work allows fewer steps gets no hops."""
REFILLED = 0.75
"""The chance that a dropped cluster's slot gets a new one."""


def planting(rule: DirectRule, width: int, seed: Array, steps: Array, max_steps: Array) -> Hops | None:
    """For a search that begins after `steps`."""
    stored_cells = max(leaf.size for leaf in jax.tree.leaves(rule.source.rows))
    allowance = WORK / (stored_cells + rule.source.marginal.size)
    least_width = max(min(width, SLOTS_AT_ONCE), width // 8)
    if allowance < LEAST_STEPS * least_width or width == 1:
        return None

    def is_hopeful(best: Trial, _: Array, failures: Array, spent: Array) -> Array:
        n_live = count_live(best.state)
        affordable = xp.minimum(int(allowance) // xp.maximum(n_live, least_width), (max_steps - steps) // 2)
        return (failures < PATIENCE * (n_live + 2)) & (spent < affordable)

    return Hops(lambda best, number: (plant(rule, best.state, fold_in(seed, number + 1)), 0), is_hopeful)


def plant(rule: DirectRule, state: Array, seed: Array) -> Array:
    """Empty one slot, and mostly refill it: with a random row, blended into the cluster that holds it."""
    dtype, live, own = state.dtype, is_live(state).ravel(), xp.arange(state.shape[-1], state)
    n_live = live.sum(dtype=dtype)
    # The first empty slot is as likely as half of the others. The last cluster is never dropped.
    odds = xp.where(live, (n_live > 1).astype(dtype), xp.where(own == xp.argmax(~live), n_live / 2, 0))
    slot = xp.argmax(odds / -xp.log(uniform(fold_in(seed, 0), own, dtype)))
    state = xp.where(own == slot, 0, state)

    def scores(block: Block) -> Array:
        waits = -xp.log(uniform(fold_in(seed, 1), block.index, dtype))
        return 100 * (kernel.log_mass(block) / 2 - xp.log(waits))[:, None]

    row, _ = kernel.softmax_over_rows(rule.source.rows, scores)
    host = state[..., xp.argmax((row * kernel.flat(rule.weights(state))).sum(0))]
    blend, size, chance = uniform(fold_in(seed, 2), xp.arange(3, state), dtype)
    planted = host.sum() * (0.2 + size) * (blend * row.reshape(host.shape) + (1 - blend) * normalise(host))
    refill = ~live[slot] | (chance < REFILLED)
    return normalise(xp.where((own == slot) & refill, planted[..., None], state))
