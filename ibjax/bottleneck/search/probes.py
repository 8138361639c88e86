"""The gap search. A probe is a candidate cluster: a distribution s over (y,z).

Its worth is c(s) = Σ p(x) exp(A w(s))[x] / N(x). Every cluster of a fixed point has c = 1, a probe with
c > 1 is worth adding, and the optimum's merit is at most the state's plus log max c.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from ibjax.bottleneck.merging import unit_roots
from ibjax.bottleneck.rule import DirectRule
from ibjax.numerics.noise import reseed, uniform, uniform_rows
from ibjax.numerics.safe import first_largest, matmul, safe_divide
from ibjax.tables import kernel
from ibjax.tables.base import Block

WIDE_STEPS = 6
NARROW_STEPS = 60
CLEARLY_WORTH = 0.1
"""A probe stops at this log c when clusters are wanted: climbing on would bring them all to one peak."""


class Probes(NamedTuple):
    shape: Array
    """[Y, Z, S]: the best s so far of each probe."""
    value: Array
    """[S]: log c of `shape`."""
    gain: Array
    """[S]: how much the last step added to `value`."""
    trial: Array
    """[Y, Z, S]: the next s to try."""


class Landscape(NamedTuple):
    """The function c of one state."""

    rule: DirectRule
    log_norm: Array

    def _scores(self, shapes: Array) -> Callable[[Block, Array], Array]:
        log_share, label_gain = self.rule.log_factors(shapes, self.rule.source.task_mass)
        weights = kernel.flat(log_share + self.rule.beta * label_gain)
        return lambda block, log_norm: block.average(weights) + (kernel.log_mass(block) - log_norm)[:, None]

    def step(self, shapes: Array) -> tuple[Array, Array]:
        """The next s of each probe, which is no worse; and log c of the present one."""
        rows = self.rule.source.rows
        moved, value = kernel.softmax_over_rows(rows, self._scores(shapes), _gather, self.log_norm)
        return moved.reshape(shapes.shape), value

    def reach(self, shapes: Array, value: Array) -> Array:
        """[S]: the mass of the rows that each probe would draw on."""
        scores = self._scores(shapes)

        def visit(block: Block, log_norm: Array) -> tuple[Array, None]:
            share = jnp.exp(scores(block, log_norm) - value[None, :])
            return (jnp.square(share) * safe_divide(1, block.mass)[:, None]).sum(0), None

        return safe_divide(1, self.rule.source.rows.scan(visit, self.log_norm)[0])


def _gather(block: Block, amounts: Array) -> Array:
    return block.gather(amounts)


def probe_counts(n_rows: int, width: int) -> tuple[int, int, int]:
    """How many probes start from single rows, how many from mixtures, and how many climb to the end."""
    singles = min(n_rows, max(2 * width, 128), max(width, 512))
    mixtures = max(16, singles // 8)
    total = singles + mixtures
    return singles, mixtures, total if total <= 48 else max(32, total // 8)


def _starts(landscape: Landscape, singles: int, mixtures: int, seed: Array) -> Array:
    rule, source = landscape.rule, landscape.rule.source
    dtype = landscape.log_norm.dtype
    # From mixtures of two or three rows to mixtures of all of them.
    sharpness = jnp.geomspace(1, max(source.rows.n_rows / 2, 2), mixtures, dtype=dtype)

    def scores(block: Block, log_norm: Array) -> Array:
        # Each single takes one row of its share: by mass, but first any that is worth a cluster alone.
        task_divergence, label_divergence = source.divergences(block)
        log_mass = kernel.log_mass(block)
        alone = log_mass + task_divergence + rule.beta * label_divergence > log_norm
        draw = -jnp.log(-jnp.log(uniform(seed, block.index, dtype)))
        rank = 20 * (log_mass + draw + 30 * alone.astype(dtype))
        in_share = (block.index % singles)[:, None] == jnp.arange(singles)[None, :]
        noise = uniform_rows(reseed(seed, -1), block.index, mixtures, dtype)
        mixed = log_mass[:, None] / 2 - 2 * noise * sharpness[None, :]
        return jnp.concatenate([jnp.where(in_share, rank[:, None], -1e29), mixed], axis=1)

    shapes, _ = kernel.softmax_over_rows(source.rows, scores, _gather, landscape.log_norm)
    shapes = shapes.reshape(*source.marginal.shape[:2], -1)
    # Smoothing lets a probe reach rows with other zeros. It costs about β times its size in log c.
    shapes = shapes + (0.2 / rule.beta) * source.marginal
    return shapes / shapes.sum((0, 1), keepdims=True)


def _climb(
    landscape: Landscape, probes: Probes, max_steps: ArrayLike, enough: Array, resolution: Array
) -> tuple[Probes, Array]:
    """Ascent with Nesterov's momentum, which restarts for a probe that overshoots."""

    def rising(probes: Probes) -> Array:
        return (probes.value < enough) & (
            probes.gain > 1e-3 * jnp.minimum(jnp.abs(probes.value), 1) + resolution
        )

    def advance(carry: tuple[Probes, Array, Array, Array]) -> tuple[Probes, Array, Array, Array]:
        probes, last_moved, streak, steps = carry
        moved, value = landscape.step(probes.trial)
        better = (value > probes.value) & (probes.value < enough)
        overshot = ~better & (streak > 1)
        momentum = jnp.where(better, streak / (streak + 3), 0)[None, None, :]
        moved = jnp.where(better[None, None, :], moved, last_moved)
        trial = jnp.maximum(moved + momentum * (moved - last_moved), 0.1 * moved)
        probes = Probes(
            jnp.where(better[None, None, :], probes.trial, probes.shape),
            jnp.where(better, value, probes.value),
            jnp.where(better, value - probes.value, jnp.where(overshot, probes.gain, 0)),
            trial / trial.sum((0, 1), keepdims=True),
        )
        return probes, moved, jnp.where(better, streak + 1, 0), steps + 1

    start = (probes, probes.trial, jnp.zeros_like(probes.value), jnp.int32(0))
    probes, moved, _, steps = lax.while_loop(
        lambda c: rising(c[0]).any() & (c[3] < max_steps), advance, start
    )
    return probes._replace(trial=moved), steps


def nearest_cluster(shapes: Array, state: Array) -> tuple[Array, Array]:
    """For each probe: the nearest cluster, and the squared Hellinger distance to it."""
    overlap = matmul(unit_roots(state).T, unit_roots(shapes))
    return first_largest(overlap), 2 - 2 * overlap.max(0)


def search(
    landscape: Landscape, state: Array, seed: Array, thorough: ArrayLike, resolution: Array
) -> tuple[Probes, Array]:
    """Climb c from many starts; also returns the steps taken. Only a `thorough` search climbs every peak."""
    singles, mixtures, finalists = probe_counts(landscape.rule.source.rows.n_rows, state.shape[-1])
    shapes = _starts(landscape, singles, mixtures, seed)
    endless = jnp.full(shapes.shape[-1], jnp.inf, shapes.dtype)
    probes = Probes(shapes, -endless, endless, shapes)
    enough = jnp.where(thorough, jnp.inf, CLEARLY_WORTH + resolution)
    if finalists == singles + mixtures:
        return _climb(landscape, probes, WIDE_STEPS + NARROW_STEPS, enough, resolution)

    probes, wide_steps = _climb(landscape, probes, WIDE_STEPS, enough, resolution)
    # Most probes are falling into a cluster that exists, where log c is about minus the squared distance.
    # The promising ones are higher than their distance explains.
    _, distance = nearest_cluster(probes.shape, state)
    hope = probes.value + jnp.minimum(probes.gain, jnp.abs(probes.value) / 2)
    promise = jnp.where(hope > resolution, hope, (hope - resolution) / (jnp.abs(distance) + resolution / 16))
    _, chosen = lax.top_k(promise, finalists)
    few, narrow_steps = _climb(
        landscape, Probes(*(part[..., chosen] for part in probes)), NARROW_STEPS, enough, resolution
    )
    probes = Probes(*(whole.at[..., chosen].set(part) for whole, part in zip(probes, few, strict=True)))
    return probes, wide_steps + narrow_steps


def upper_bound(rule: DirectRule, state: Array, seed: Array) -> Array:
    """An estimated upper bound on the optimum's merit: the search may miss a peak."""
    done = kernel.assign(rule.source.rows, rule.weights(state))
    probes, _ = search(Landscape(rule, done.log_norm), state, seed, True, rule.rounding)
    return done.mean_log_norm + jnp.maximum(probes.value.max(), 0)
