"""Leaving a local optimum: drop a cluster or plant one, settle again, and keep the result if it is better."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from ibjax.bottleneck.model.rule import DirectRule, is_live
from ibjax.bottleneck.solvers.hard.partition import SLOTS_AT_ONCE
from ibjax.numerics.noise import reseed, uniform
from ibjax.numerics.safe import normalise
from ibjax.tables import kernel
from ibjax.tables.base import Block

PATIENCE = 20
"""Failed hops, for each cluster in use and two more, after which the search ends."""
WORK = 5e8
"""The cells times clusters that the hops may visit: a few seconds' worth."""
LEAST_STEPS = 100
"""A table so large that the work allows fewer steps gets no hops."""


class Settled(NamedTuple):
    state: Array
    merit: Array
    converged: Array
    steps: Array
    """All that the solve has taken so far."""


def _kicked(rule: DirectRule, state: Array, seed: Array) -> Array:
    """Empty one slot, and mostly refill it: with a random row, blended into the cluster that holds it."""
    dtype, live, own = state.dtype, is_live(state).ravel(), jnp.arange(state.shape[-1])
    n_live = live.sum(dtype=dtype)
    # The first empty slot is as likely as half of the others. The last cluster is never dropped.
    odds = jnp.where(live, (n_live > 1).astype(dtype), jnp.where(own == live.argmin(), n_live / 2, 0))
    slot = jnp.argmax(odds / -jnp.log(uniform(reseed(seed, 0), own, dtype)))
    state = jnp.where(own == slot, 0, state)

    def scores(block: Block) -> Array:
        waits = -jnp.log(uniform(reseed(seed, 1), block.index, dtype))
        return 100 * (kernel.log_mass(block) / 2 - jnp.log(waits))[:, None]

    row, _ = kernel.softmax_over_rows(rule.source.rows, scores, lambda block, part: block.gather(part))
    host = state[..., jnp.argmax((row * kernel.flat(rule.weights(state))).sum(0))]
    blend, size, chance = uniform(reseed(seed, 2), jnp.arange(3), dtype)
    planted = host.sum() * (0.2 + size) * (blend * row.reshape(host.shape) + (1 - blend) * normalise(host))
    refill = ~live[slot] | (chance < 0.75)
    return normalise(jnp.where((own == slot) & refill, planted[..., None], state))


def hop(
    rule: DirectRule,
    settle: Callable[[Array, Array], Settled],
    starts: list[Array],
    steps: Array,
    max_steps: Array,
    seed: Array,
) -> Settled:
    """The best of `settle(state, steps)` over the starts that are not zero, and over hops from the best."""
    first = jnp.stack(starts)
    stored_cells = max(leaf.size for leaf in jax.tree.leaves(rule.source.rows))
    width = first.shape[-1]
    allowance = WORK / (stored_cells + rule.source.marginal.size)
    least_width = max(min(width, SLOTS_AT_ONCE), width // 8)
    may_hop = allowance >= LEAST_STEPS * least_width and width > 1

    def advance(carry: tuple[Settled, Array, Array]) -> tuple[Settled, Array, Array]:
        best, turn, failures = carry
        given = first[jnp.minimum(turn, len(first) - 1)]
        other = _kicked(rule, best.state, reseed(seed, turn)) if may_hop else best.state
        trial = settle(jnp.where((turn < len(first)) & given.any(), given, other), best.steps)
        better = ~(trial.merit <= best.merit + rule.rounding) & ~jnp.isnan(trial.merit)
        best = Settled(*(jnp.where(better, new, old) for new, old in zip(trial, best, strict=True)))
        return best._replace(steps=trial.steps), turn + 1, jnp.where(better, 0, failures + 1)

    def running(carry: tuple[Settled, Array, Array]) -> Array:
        best, turn, failures = carry
        n_live = is_live(best.state).sum()
        affordable = jnp.minimum(allowance / jnp.maximum(n_live, least_width), (max_steps - steps) / 2)
        hopeful = may_hop & (failures < PATIENCE * (n_live + 2)) & (best.steps - steps < affordable)
        return (best.steps < max_steps) & ((turn < len(first)) | hopeful)

    nothing = Settled(first[0], jnp.asarray(-jnp.inf, first.dtype), jnp.array(False), steps)
    return lax.while_loop(running, advance, (nothing, jnp.int32(0), jnp.int32(0)))[0]
