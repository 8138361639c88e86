"""Where the candidates start, and how many there are."""

import numpy as np
from jax import Array

from ibjax.bottleneck.model.merging import overlaps
from ibjax.bottleneck.model.rule import Source
from ibjax.bottleneck.pricing.objective import PricingObjective
from ibjax.numerics import flow, xp
from ibjax.numerics.noise import fold_in, uniform
from ibjax.tables import kernel
from ibjax.tables.base import Block

LEAST_SINGLES, MOST_SINGLES = 128, 512
"""Between these, two candidates for each slot start from single rows, so that one round can fill them."""
LEAST_MIXTURES, SINGLES_A_MIXTURE = 16, 8
"""Mixtures of many rows find the broad peaks, which are few and easy to reach."""
SMOOTHING = 0.2
"""The share of p(y,z) in a start, times β, which is about what it costs in log c. It lets a candidate reach
rows with other zeros."""
ONE_ROW, ALONE_FIRST = 20, 30
"""The scale that makes a softmax pick one row, and the lead of a row that is worth a cluster alone."""

MOST_PAIRS, PAIRS_A_ROW = 4000, 48
"""What a rugged table gets. A light cluster that single rows miss is reached from about one pair in 400."""
LEAD = 0.55
"""The share of the first row of a pair. An even mixture of two rows can be a saddle."""
MOST_PAIRED_ROWS = 160
"""Up to here it gets every pair, at up to three times the cost: some clusters are reached from just one."""
BATCH_WORK = 3e7
"""The most multiplications in one step of all the batches together: about 10 ms."""
FAINT, RUGGED = 0.01, 0.1
"""A cell is faint under this share of p(y,z). Pairs begin at this share of faint cells, and all are tried at
twice that. Tables with fewer rely on the midpoints."""
NEIGHBOURS, FARTHEST = 3, 6
"""A cluster is paired with so many others, within this β times their squared Hellinger distance. With two
it misses ten times as often, and a fourth adds little. The limit keeps a large β cheap."""
MIDPOINTS_A_SINGLE = 2
"""Neighbours are often mutual, so this is room for nearly all the pairs."""


def batch_parts(n_rows: int, width: int) -> tuple[int, int]:
    """How many candidates of a batch start from one or two rows, and how many from mixtures."""
    singles = min(n_rows, max(2 * width, LEAST_SINGLES), max(width, MOST_SINGLES))
    return singles, max(LEAST_MIXTURES, singles // SINGLES_A_MIXTURE)


def batch_count(source: Source, width: int) -> Array:
    """How many batches must find nothing. Cells at or near zero make c rugged."""
    n_rows, marginal = source.rows.n_rows, kernel.flat(source.marginal)
    singles, mixtures = batch_parts(n_rows, width)
    size, all_pairs = singles + mixtures, n_rows * (n_rows // 2) * (n_rows <= MOST_PAIRED_ROWS)
    wanted = 1 + max(min(MOST_PAIRS, PAIRS_A_ROW * n_rows) // size, -(-all_pairs // singles))
    most = max(1, min(wanted, int(BATCH_WORK / (n_rows * len(marginal) * size))))
    # A wide table is taken to be rugged: the check would cost more than the batches.
    if most == 1 or len(marginal) > size:
        return xp.int32(most)

    def faint_mass(block: Block) -> Array:
        is_faint = block.average(xp.eye(len(marginal), marginal)) < FAINT * marginal.T
        return xp.sum(block.mass[:, None] * xp.where(is_faint, marginal.T, 0))

    return 1 + (xp.clip(kernel.total(source.rows, faint_mass) / RUGGED - 1, 0, 1) * (most - 1)).astype(
        np.int32
    )


def _pairs(n_rows: int, seed: Array, number: Array, dtype: np.dtype) -> tuple[Array, Array]:
    """Two rows for each number, drawn without replacement.

    With side information, a cluster that two rows share can be out of reach from any other start.
    """
    half = max(n_rows // 2, 1)
    first = (number + (n_rows * uniform(seed, -1, dtype)).astype(np.int32)) % n_rows
    shift = (half * uniform(fold_in(seed, -2), first, dtype)).astype(np.int32)
    return first, (first + 1 + (number // n_rows + shift) % half) % n_rows


def starting_shapes(objective: PricingObjective, width: int, seed: Array, batch: Array, count: int) -> Array:
    """[Y, Z, S], for `count` batches from `batch` on.

    Batch 0 starts from single rows, and later ones from pairs. Each ends with mixtures of more rows.
    """
    rows, marginal = objective.rule.source.rows, objective.rule.source.marginal
    singles, mixtures = batch_parts(rows.n_rows, width)
    dtype, place = marginal.dtype, np.arange(count * singles, dtype=np.int32)[None, :]
    first, second = _pairs(rows.n_rows, seed, batch * singles + place, dtype)
    # Noise of scale s leaves about X / s rows in a mixture.
    sharpness = np.tile(np.geomspace(2, max(rows.n_rows, 4), mixtures, dtype=dtype), (1, count))
    mixture = batch * mixtures + np.arange(count * mixtures, dtype=np.int32)[None, :]

    def few_rows(block: Block) -> Array:
        """The weight of each row in each start."""
        index = block.index[:, None]
        return flow.branch(
            batch == 0,
            lambda: (index % singles == place).astype(dtype),
            lambda: LEAD * (index == first).astype(dtype) + (1 - LEAD) * (index == second).astype(dtype),
        )

    def scores(block: Block, alone: Array) -> Array:
        log_mass = kernel.log_mass(block)[:, None]
        noise = uniform(fold_in(seed, block.index[:, None]), mixture, dtype)
        mixed = log_mass / 2 - sharpness * noise
        if singles == rows.n_rows:
            return mixed
        # Each takes one row of its share: by mass, but first any that is worth a cluster alone.
        rank = log_mass + ALONE_FIRST * alone[:, None].astype(dtype) - xp.log(-xp.log(noise[:, :1]))
        is_taken = (few_rows(block) > 0) & ((block.mass[:, None] > 0) | (batch == 0))
        few = xp.where(is_taken, xp.where(batch == 0, ONE_ROW * rank, noise[:, :1]), kernel.NEVER / 10)
        return xp.concatenate([few, mixed], 1)

    drawn, _ = kernel.softmax_over_rows(rows, scores, objective.alone)
    if singles == rows.n_rows:
        # With no row to choose, these need no exponentials, which would cost as much as a step.
        drawn = xp.concatenate([kernel.total(rows, lambda block: block.gather(few_rows(block))), drawn], 1)
    smoothing = SMOOTHING / objective.rule.beta
    return (drawn.reshape(*marginal.shape[:2], -1) + smoothing * marginal) / (1 + smoothing)


def midpoints(clusters: Array, beta: Array, singles: int) -> Array:
    """[K, S]: between `clusters`, as unit roots, and their nearest neighbours, the closest first; then zeros.

    Rows lead back to the clusters that they are in, so they can all miss a peak between two of those.
    """
    own, overlap = xp.arange(clusters.shape[-1], clusters), overlaps(clusters, clusters)
    nearest, others = [own], overlap
    for _ in range(NEIGHBOURS):
        others = xp.where(nearest[-1][:, None] == own[None, :], -1, others)
        nearest.append(xp.argmax(others, 1))
    first, second = xp.tile(own, NEIGHBOURS), xp.concatenate(nearest[1:])
    is_repeat = (second <= first) & xp.any(xp.stack(nearest)[:, second] == first[None, :], 0)
    distance = 2 - 2 * overlap[first, second]
    # An empty slot lies at 2, as far as any can.
    distance = xp.where(~is_repeat & (beta * distance < FARTHEST), distance, 2)
    best = xp.argsort(distance)[: flow.fit(xp.count(distance < 2), MIDPOINTS_A_SINGLE * singles)]
    between = clusters.take(best % len(own), 1) + clusters.take(second[best], 1)
    distance = distance[best][None, :]
    return xp.where(distance < 2, between**2 / (4 - distance), 0)
