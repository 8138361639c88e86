"""The random moves of basin hopping: rows to other clusters, and clusters to other rows."""

import numpy as np
from jax import Array

from ibjax.bottleneck.model.merging import pool
from ibjax.bottleneck.model.rule import DirectRule, count_live, is_live
from ibjax.numerics import xp
from ibjax.numerics.noise import fold_in, uniform, uniform_rows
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


def reseed(rule: DirectRule, state: Array, seed: Array, removes: float = 0) -> Array:
    """Put a cluster like a random row in the place of one or two others, or in an empty slot.

    With the chance `removes`, a cluster is taken out and not replaced.
    """
    dtype, slots, pair = state.dtype, xp.arange(state.shape[-1], state), xp.arange(2, state)
    count, blend, chance = uniform(fold_in(seed, 1), xp.arange(3, state), dtype)
    draws, is_removal = uniform(fold_in(seed, 0), slots, dtype), (chance < removes) & (count_live(state) > 1)
    # Of the empty slots, only the first can be taken: half of the time.
    spare = xp.where((slots == xp.argmax(~is_live(state).ravel())) & ~is_removal, 2 * draws - 1, 9)
    order = xp.argsort(xp.where(is_live(state).ravel(), draws, spare))[:2]

    def scores(block: Block) -> Array:
        # Rows are drawn by the root of their mass, so that light ones get a turn.
        waits = -xp.log(uniform_rows(fold_in(seed, 2), block.index, 2, dtype))
        return 100 * (kernel.log_mass(block)[:, None] / 2 - xp.log(waits))

    rows = kernel.softmax_over_rows(rule.source.rows, scores)[0].reshape(*state.shape[:2], 2)
    blend = LEAST_LIKE + (MOST_LIKE - LEAST_LIKE) * blend
    shapes = (blend * rows + (1 - blend) * rule.source.marginal) / count_live(state).astype(dtype)
    seeded = pool(
        shapes, xp.where((pair == 0) | ((count < 0.5) & ~is_removal), order, len(slots)), len(slots)
    )
    return normalise(xp.where(is_live(seeded), xp.where(is_removal, 0, seeded), state))
