"""Where the probes of the gap search start, and how many there are."""

import jax.numpy as jnp
from jax import Array

from ibjax.bottleneck.gap.landscape import Landscape, gather
from ibjax.bottleneck.model.merging import overlaps, unit_roots
from ibjax.bottleneck.model.rule import Source, is_live
from ibjax.numerics.noise import reseed, uniform, uniform_rows
from ibjax.numerics.safe import matmul, normalise
from ibjax.tables import kernel
from ibjax.tables.base import Block

RUGGED_PROBES = 1500
"""The peaks that a first batch misses on a table with many zeros draw a few probes in a hundred."""
BATCH_WORK = 3e7
"""The most multiplications in one step of all the batches together."""
DISTINCT_BLENDS = 160


def probe_counts(n_rows: int, width: int) -> tuple[int, int]:
    """How many probes of a batch start from single rows, and how many from mixtures."""
    singles = min(n_rows, max(2 * width, 128), max(width, 512))
    return singles, max(16, singles // 8)


def batch_count(source: Source, size: int) -> Array:
    """How many batches of `size` probes must find nothing. Cells at or near zero make c rugged."""
    n_rows, marginal = source.rows.n_rows, kernel.flat(source.marginal)
    wanted = max(min(RUGGED_PROBES, 48 * n_rows) // size, 4)
    most = max(1, min(wanted, int(BATCH_WORK / (n_rows * len(marginal) * size))))
    if most == 1:
        return jnp.int32(1)

    def visit(block: Block) -> tuple[Array, None]:
        is_faint = block.average(jnp.eye(len(marginal), dtype=marginal.dtype)) < 0.01 * marginal.T
        return (block.mass[:, None] * jnp.where(is_faint, marginal.T, 0)).sum(), None

    # A wide table is taken to be rugged: the check would cost more than the batches.
    faint_share = source.rows.scan(visit)[0] if len(marginal) <= size else jnp.ones(())
    return 1 + (jnp.clip(10 * (faint_share - 0.1), 0, 1) * (most - 1)).astype(jnp.int32)


def _log_uniform(seed: Array, low: float, high: float, like: Array) -> Array:
    """[1, S]."""
    return low * (high / low) ** uniform(seed, jnp.arange(like.shape[-1]), like.dtype)[None, :]


def _blends(state: Array, count: int, seed: Array) -> Array:
    """[K, count]: each mixes a cluster with one or two near ones. Most new peaks lie between clusters."""
    roots, live, slots = unit_roots(state), is_live(state).reshape(-1, 1), jnp.arange(state.shape[-1])
    draws = uniform_rows(seed, slots, count, state.dtype)
    is_first = jnp.where(live, draws, 1) <= jnp.where(live, draws, 1).min(0, keepdims=True)
    first = (is_first & live).astype(state.dtype)
    distance = 1.001 - overlaps(roots, matmul(roots, first))
    nearness = jnp.where(live & ~is_first, jnp.exp(-8 * draws) / jnp.square(distance), 0)
    return matmul(
        jnp.square(roots), first + _log_uniform(reseed(seed, -1), 0.2, 1.5, first) * normalise(nearness, 0)
    )


def starting_shapes(landscape: Landscape, state: Array, seed: Array, is_first: Array) -> Array:
    """[Y, Z, S]. The first batch tries the rows as they are; later ones blend them with the clusters."""
    rule, source = landscape.rule, landscape.rule.source
    dtype, marginal = state.dtype, kernel.flat(source.marginal)
    singles, mixtures = probe_counts(source.rows.n_rows, state.shape[-1])
    blends = normalise(_blends(state, min(singles + mixtures, DISTINCT_BLENDS), reseed(seed, -2)), 0)
    blends = jnp.pad(blends, [(0, 0), (0, singles + mixtures - blends.shape[1])], "wrap")
    # Smoothing lets a probe reach rows with other zeros. It costs about β times its size in log c.
    smoothing = _log_uniform(reseed(seed, -3), 3e-3, 3, blends) / rule.beta * marginal
    blend_scores = landscape.scores((blends + smoothing)[:, singles:].reshape(*state.shape[:2], -1))

    # Even mixtures draw from two or three rows up to all of them; odd ones draw near a blend.
    is_odd = jnp.arange(mixtures)[None, :] % 2 == 1
    sharpness = jnp.geomspace(2, max(source.rows.n_rows, 4), mixtures, dtype=dtype)[None, :]
    loyalty = _log_uniform(reseed(seed, -4), 0.2, 1, sharpness)

    def scores(block: Block, log_norm: Array, alone: Array) -> Array:
        # Each single takes one row of its share: by mass, but first any that is worth a cluster alone.
        log_mass = kernel.log_mass(block)
        draw = -jnp.log(-jnp.log(uniform(seed, block.index, dtype)))
        rank = 20 * (log_mass + draw + 30 * alone.astype(dtype))
        in_share = (block.index % singles)[:, None] == jnp.arange(singles)[None, :]
        noise = uniform_rows(reseed(seed, -1), block.index, mixtures, dtype)
        near = loyalty * blend_scores(block, log_norm) + 5 * noise
        mixed = jnp.where(is_odd, near, log_mass[:, None] / 2 - noise * sharpness)
        return jnp.concatenate([jnp.where(in_share, rank[:, None], -1e29), mixed], axis=1)

    drawn, _ = kernel.softmax_over_rows(source.rows, scores, gather, landscape.log_norm, landscape.alone)
    is_single = jnp.arange(singles + mixtures)[None, :] < singles
    share = jnp.where(is_single, jnp.minimum(_log_uniform(reseed(seed, -5), 0.1, 8, blends), 1), 0)
    later = (1 - share) * drawn + share * blends + smoothing
    shapes = jnp.where(is_first, drawn + 0.2 / rule.beta * marginal, later)
    return normalise(shapes, 0).reshape(*state.shape[:2], -1)
