"""The gap search: probes climb c from many starts, in batches, until one finds a cluster worth adding."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from ibjax.bottleneck.gap.landscape import Landscape, landscape_of
from ibjax.bottleneck.gap.starts import batch_count, probe_counts, starting_shapes
from ibjax.bottleneck.model.merging import overlaps, unit_roots
from ibjax.bottleneck.model.rule import DirectRule
from ibjax.numerics.noise import reseed
from ibjax.numerics.safe import first_largest
from ibjax.tables import kernel

WIDE_STEPS = 6
NARROW_STEPS = 60
ALL_CLIMB = 48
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
    overlap = overlaps(unit_roots(state), unit_roots(shapes))
    return first_largest(overlap), 2 - 2 * overlap.max(0)


def search(
    landscape: Landscape,
    state: Array,
    seed: Array,
    thorough: ArrayLike,
    resolution: Array,
    is_worthy: Callable[[Probes], Array],
    persist: ArrayLike = True,
) -> tuple[Probes, Array, Array]:
    """The batch with the highest probe, which of its probes are worthy, and the steps taken.

    Only a `thorough` search climbs every peak to its top, and only one that `persist`s tries a second batch.
    """
    size = sum(probe_counts(landscape.rule.source.rows.n_rows, state.shape[-1]))
    n_batches = jnp.where(persist, batch_count(landscape.rule.source, size), 1)

    def advance(carry: tuple[Probes, Array, Array, Array]) -> tuple[Probes, Array, Array, Array]:
        best, _, steps, batch = carry
        shapes = starting_shapes(landscape, state, reseed(seed, batch), batch == 0)
        probes, more_steps = _climb_batch(landscape, state, shapes, thorough, resolution)
        worthy = is_worthy(probes)
        keep = ~worthy.any() & (best.value.max() > probes.value.max())
        best = Probes(*(jnp.where(keep, old, new) for old, new in zip(best, probes, strict=True)))
        return best, worthy, steps + more_steps, batch + 1

    shapes, values = jnp.zeros((*state.shape[:2], size), state.dtype), jnp.full(size, -jnp.inf, state.dtype)
    start = (Probes(shapes, values, values, shapes), jnp.zeros(size, bool), jnp.int32(0), jnp.int32(0))
    return lax.while_loop(lambda carry: ~carry[1].any() & (carry[3] < n_batches), advance, start)[:3]


def _climb_batch(
    landscape: Landscape, state: Array, shapes: Array, thorough: ArrayLike, resolution: Array
) -> tuple[Probes, Array]:
    """Of a large batch, only the most promising probes climb to the end."""
    endless = jnp.full(shapes.shape[-1], jnp.inf, shapes.dtype)
    probes = Probes(shapes, -endless, endless, shapes)
    enough = jnp.where(thorough, jnp.inf, CLEARLY_WORTH + resolution)
    if len(endless) <= ALL_CLIMB:
        return _climb(landscape, probes, WIDE_STEPS + NARROW_STEPS, enough, resolution)

    probes, wide_steps = _climb(landscape, probes, WIDE_STEPS, enough, resolution)
    # Most probes are falling into a cluster that exists, where log c is about minus the squared distance.
    # The promising ones are higher than their distance explains.
    _, distance = nearest_cluster(probes.shape, state)
    hope = probes.value + jnp.minimum(probes.gain, jnp.abs(probes.value) / 2)
    promise = jnp.where(hope > resolution, hope, (hope - resolution) / (jnp.abs(distance) + resolution / 16))
    _, chosen = lax.top_k(promise, max(32, len(endless) // 8))
    few, narrow_steps = _climb(
        landscape, Probes(*(part[..., chosen] for part in probes)), NARROW_STEPS, enough, resolution
    )
    probes = Probes(*(whole.at[..., chosen].set(part) for whole, part in zip(probes, few, strict=True)))
    return probes, wide_steps + narrow_steps


def upper_bound(rule: DirectRule, state: Array, seed: Array, tol: Array) -> Array:
    """An estimated upper bound on the optimum's merit: the search may miss a peak."""
    done = kernel.assign(rule.source.rows, rule.weights(state))
    landscape, forgiven = landscape_of(rule, done.log_norm, tol)
    probes, _, _ = search(landscape, state, seed, True, rule.rounding, lambda probes: probes.value > 0.01)
    return done.mean_log_norm + forgiven + jnp.maximum(probes.value.max(), 0)
