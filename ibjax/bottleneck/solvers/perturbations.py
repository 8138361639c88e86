"""The random moves of basin hopping: rows to other clusters, and clusters to other rows."""

import numpy as np
from jax import Array

from ibjax.bottleneck.model.merging import pool
from ibjax.bottleneck.model.rule import DirectRule, count_live, is_live
from ibjax.numerics import xp
from ibjax.numerics.noise import exponential, fold_in, uniform, uniform_rows
from ibjax.numerics.safe import normalise
from ibjax.tables import kernel
from ibjax.tables.base import Block

LEAST_MOVED, MOST_MOVED = 0.1, 1.5
"""The range of the share of rows that move, from a nudge to a fresh start. No one size suits all tables."""
LEFT_BEHIND = 0.01
"""Of a row that moves, so that no cluster loses a label for good."""
LEAST_LIKE, MOST_LIKE = 0.3, 0.9
"""The range of a row's share in the cluster that is seeded on it. The rest lets it attract other rows."""


def perturb(rule: DirectRule, state: Array, seed: Array) -> Array:
    """Send a random share of the rows to random clusters among the live ones."""
    weights, live, dtype = rule.weights(state), count_live(state), state.dtype
    share = LEAST_MOVED * (MOST_MOVED / LEAST_MOVED) ** uniform(seed, -1, dtype)

    def encode(block: Block) -> Array:
        encoder, draws = kernel.encode(block, weights), uniform_rows(fold_in(seed, -2), block.index, 2, dtype)
        target = xp.one_hot((draws[:, 0] * live.astype(dtype)).astype(np.int32), state.shape[-1], dtype)
        return xp.where(draws[:, 1:] < share, target + LEFT_BEHIND * (encoder - target), encoder)

    return rule.source.state_of(encode)


def reseed(rule: DirectRule, state: Array, seed: Array) -> Array:
    """Put a cluster like a random row in the place of one or two others, or in an empty slot."""
    dtype, slots = state.dtype, xp.arange(state.shape[-1], state)
    draws = uniform(fold_in(seed, 0), slots, dtype)
    count, blend = uniform(fold_in(seed, 1), xp.arange(2, state), dtype)
    order = xp.argsort(xp.where(is_live(state).ravel(), draws, draws - 1))[:2]
    blend = LEAST_LIKE + (MOST_LIKE - LEAST_LIKE) * blend
    shapes = blend * _random_rows(rule, fold_in(seed, 2), 2) + (1 - blend) * rule.source.marginal
    target = xp.where((xp.arange(2, state) == 0) | (count < 0.5), order, len(slots))
    seeded = pool(shapes / len(slots), target, len(slots))
    return normalise(xp.where(is_live(seeded), seeded, state))


def plant(rule: DirectRule, state: Array, seed: Array) -> Array:
    """Empty one slot, and mostly refill it: with a random row, blended into the cluster that holds it."""
    dtype, live, own = state.dtype, is_live(state).ravel(), xp.arange(state.shape[-1], state)
    n_live = live.sum(dtype=dtype)
    # The first empty slot is as likely as half of the others. The last cluster is never dropped.
    odds = xp.where(live, (n_live > 1).astype(dtype), xp.where(own == xp.argmax(~live), n_live / 2, 0))
    slot = xp.argmax(odds / exponential(fold_in(seed, 0), own, dtype))
    state = xp.where((own == slot)[None, None, :], 0, state)
    row = _random_rows(rule, fold_in(seed, 1), 1)
    host = state[..., xp.argmax(xp.sum(row * rule.weights(state), (0, 1))), None]
    blend, size, chance = uniform(fold_in(seed, 2), xp.arange(3, state), dtype)
    planted = host.sum() * (0.2 + size) * (blend * row + (1 - blend) * normalise(host))
    refill = ~live[slot] | (chance < 0.75)
    return normalise(xp.where(((own == slot) & refill)[None, None, :], planted, state))


def _random_rows(rule: DirectRule, seed: Array, count: int) -> Array:
    """[Y, Z, count]: rows of A, drawn by the root of their mass, so that light ones get a turn."""

    def scores(block: Block) -> Array:
        waits = -xp.log(uniform_rows(seed, block.index, count, block.mass.dtype))
        return 100 * (kernel.log_mass(block)[:, None] / 2 - xp.log(waits))

    rows, _ = kernel.softmax_over_rows(rule.source.rows, scores)
    return rows.reshape(*rule.source.marginal.shape[:2], count)
