"""Where the probes of the gap search start, and how many there are."""

import numpy as np
from jax import Array

from ibjax.bottleneck.model.rule import Source
from ibjax.bottleneck.pricing.objective import PricingObjective
from ibjax.numerics import xp
from ibjax.numerics.noise import fold_in, uniform
from ibjax.tables import kernel
from ibjax.tables.base import Block

LEAST_SINGLES, MOST_SINGLES = 128, 512
"""Between these, two probes for each slot start from single rows. A wider state gets one for each slot."""
LEAST_MIXTURES, SINGLES_A_MIXTURE = 16, 8
SHARPEST = 8
"""Times the rows: the scale of the noise in the sharpest mixture, which is mostly one row."""
FIRST_SMOOTHING, LEAST_SMOOTHING, MOST_SMOOTHING = 0.2, 3e-3, 3
"""The share of p(y,z) in a start, times β, which is about what it costs in log c. It lets a probe reach rows
with other zeros. Later batches draw it from the range."""
ONE_ROW, ALONE_FIRST = 20, 30
"""The scale that makes a softmax pick one row, and the lead of a row that is worth a cluster alone."""

RUGGED_PROBES, PROBES_A_ROW, LEAST_BATCHES = 1500, 48, 4
"""What a rugged table gets. The peaks that a first batch misses there draw a few probes in a hundred."""
BATCH_WORK = 3e7
"""The most multiplications in one step of all the batches together."""
FAINT, RUGGED = 0.01, 0.1
"""A cell is faint under this share of p(y,z). Batches begin at this share of faint cells, and all are tried
at twice that."""


def probe_counts(n_rows: int, width: int) -> tuple[int, int]:
    """How many probes of a batch start from single rows, and how many from mixtures."""
    singles = min(n_rows, max(2 * width, LEAST_SINGLES), max(width, MOST_SINGLES))
    return singles, max(LEAST_MIXTURES, singles // SINGLES_A_MIXTURE)


def batch_count(source: Source, size: int) -> Array:
    """How many batches of `size` probes must find nothing. Cells at or near zero make c rugged."""
    n_rows, marginal = source.rows.n_rows, kernel.flat(source.marginal)
    wanted = max(min(RUGGED_PROBES, PROBES_A_ROW * n_rows) // size, LEAST_BATCHES)
    most = max(1, min(wanted, int(BATCH_WORK / (n_rows * len(marginal) * size))))
    # A wide table is taken to be rugged: the check would cost more than the batches.
    if most == 1 or len(marginal) > size:
        return xp.int32(most)

    def visit(block: Block) -> tuple[Array, None]:
        is_faint = block.average(xp.eye(len(marginal), marginal)) < FAINT * marginal.T
        return xp.sum(block.mass[:, None] * xp.where(is_faint, marginal.T, 0)), None

    faint_share, _ = source.rows.scan(visit)
    return 1 + (xp.clip(faint_share / RUGGED - 1, 0, 1) * (most - 1)).astype(np.int32)


def starting_shapes(
    objective: PricingObjective, width: int, seed: Array, batch: Array, n_batches: int
) -> Array:
    """[Y, Z, S], for `n_batches` from `batch` on.

    Batch 0 starts from single rows, and later ones from two or three at random. The last probes of each
    batch mix more, up to all the rows.
    """
    rows, marginal = objective.rule.source.rows, objective.rule.source.marginal
    singles, mixtures = probe_counts(rows.n_rows, width)
    dtype, place = marginal.dtype, np.arange(n_batches * (singles + mixtures), dtype=np.int32)
    probes = batch * (singles + mixtures) + place
    # Noise of scale s leaves about X / s rows in a mixture.
    few, many = (
        rows.n_rows * np.geomspace(1, SHARPEST, singles),
        np.geomspace(2, max(rows.n_rows, 4), mixtures),
    )
    sharpness = np.tile(np.concatenate([few, many]), (1, n_batches)).astype(dtype)

    def scores(block: Block, alone: Array) -> Array:
        log_mass = rank = kernel.log_mass(block)[:, None]
        noise = uniform(fold_in(seed, block.index)[:, None], probes[None, :], dtype)
        if singles < rows.n_rows:
            # Each takes one row of its share: by mass, but first any that is worth a cluster alone.
            lead = ALONE_FIRST * alone[:, None].astype(dtype) - xp.log(-xp.log(noise[:, :1]))
            rank = ONE_ROW * (log_mass + lead)
        single = xp.where((block.index % singles)[:, None] == place[None, :], rank, kernel.NEVER / 10)
        return xp.where((probes < singles)[None, :], single, log_mass / 2 - noise * sharpness)

    drawn, _ = kernel.softmax_over_rows(rows, scores, objective.alone)
    later = LEAST_SMOOTHING * (MOST_SMOOTHING / LEAST_SMOOTHING) ** uniform(fold_in(seed, -1), probes, dtype)
    smoothing = (xp.where(batch == 0, FIRST_SMOOTHING, later) / objective.rule.beta)[None, None, :]
    return (drawn.reshape(*marginal.shape[:2], -1) + smoothing * marginal) / (1 + smoothing)
