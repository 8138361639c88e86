"""The gap search: probes climb c from many starts, in batches, until one finds a cluster worth adding."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jax import Array

from ibjax.bottleneck.gap.landscape import Landscape, landscape_of
from ibjax.bottleneck.gap.starts import batch_count, probe_counts, starting_shapes
from ibjax.bottleneck.model.merging import overlaps, unit_roots
from ibjax.bottleneck.model.rule import DirectRule
from ibjax.fixed_point.update import Point
from ibjax.numerics import flow, xp

HEAT_STEPS, FINAL_STEPS = 6, 60
"""Every probe of a large batch takes the first number of steps, and the most promising take the second."""
SMALL_BATCH = 64
"""Up to this many probes all climb to the end."""
FINALISTS, FINALIST_SHARE = 32, 8
"""At least this many probes go on, and one in this many."""
LEAST_GAIN = 1e-3
"""A probe stops when a step adds less than this share of its log c."""
LEAST_KEPT = 0.1
"""The share of an entry that momentum must leave."""
NEAREST = 1 / 16
"""Times the resolution: the least distance that counts, so that a probe inside a cluster ranks low."""
CLEAR_MISS = 0.01
"""Once a probe has this log c, a local solver's gap is plain, and no further batch is tried."""


class Probes(NamedTuple):
    shape: Array
    """[Y, Z, S]: the best s so far of each probe."""
    value: Array
    """[S]: log c of `shape`."""
    gain: Array
    """[S]: how much the last step added to `value`."""
    moved: Array
    """[Y, Z, S]: `shape` one step on."""


Climbing = tuple[Probes, Array, Array]
"""The probes, the next s that each will try, and how many steps in a row it has risen."""


def climb(
    landscape: Landscape, probes: Probes, max_steps: int, enough: Array, resolution: Array
) -> tuple[Probes, Array]:
    """Ascent with Nesterov's momentum, which restarts for a probe that overshoots. Also returns the steps."""

    def running(carry: tuple[Climbing, Array]) -> Array:
        (probes, _, _), steps = carry
        least_gain = LEAST_GAIN * xp.minimum(abs(probes.value), 1) + resolution
        return xp.any((probes.value < enough) & (probes.gain > least_gain)) & (steps < max_steps)

    def step(climbing: Climbing) -> Climbing:
        probes, trial, streak = climbing
        moved, value = landscape.step(trial)
        better = (value > probes.value) & (probes.value < enough)
        gain = xp.where(better, value - probes.value, xp.where(streak > 1, probes.gain, 0))
        momentum, is_kept = (
            (better.astype(streak.dtype) * streak / (streak + 3))[None, None, :],
            better[None, None, :],
        )
        shape, moved = xp.where(is_kept, trial, probes.shape), xp.where(is_kept, moved, probes.moved)
        ahead = xp.maximum(moved + momentum * (moved - probes.moved), LEAST_KEPT * moved)
        probes = Probes(shape, xp.where(better, value, probes.value), gain, moved)
        return probes, ahead / xp.sum(ahead, (0, 1), True), xp.where(better, streak + 1, 0)

    def advance(carry: tuple[Climbing, Array]) -> tuple[Climbing, Array]:
        # A slow probe does not keep the loop going, but it climbs on while others do: it may be on a saddle.
        return flow.on_active(carry[0][0].gain > resolution, step, carry[0]), carry[1] + 1

    first = probes, probes.moved, xp.zeros_like(probes.value)
    (probes, _, _), steps = flow.while_loop(running, advance, (first, xp.int32(0)))
    return probes, steps


def search(
    landscape: Landscape,
    state: Array,
    width: int,
    seed: Array,
    resolution: Array,
    is_worthy: Callable[[Probes], Array],
    enough: Array,
    persists: Array,
) -> tuple[Probes, Array, Array, Array]:
    """The last probes, which of them are worthy, the highest log c of all and 0, and the steps taken.

    A batch suits a search in `width` slots. A probe stops once its log c is `enough`. Only a search that
    `persists` tries a second batch.
    """
    size = sum(probe_counts(landscape.rule.source.rows.n_rows, width))
    n_batches = xp.where(persists, batch_count(landscape.rule.source, size), 1)

    def advance(carry: tuple[Array, ...]) -> tuple[tuple[Array, ...], tuple[Probes, Array]]:
        highest, steps, batch, _ = carry
        together = flow.at_once(xp.where(batch == 0, 1, n_batches - batch))
        shapes = starting_shapes(landscape, width, seed, batch, together)
        probes, more_steps = _climb_batches(landscape, state, shapes, size, enough, resolution)
        worthy, highest = is_worthy(probes), xp.maximum(highest, xp.max(probes.value))
        goes_on = ~xp.any(worthy) & (batch + together < n_batches)
        return (highest, steps + more_steps, batch + together, goes_on), (probes, worthy)

    first: tuple[Array, ...] = (0 * resolution, xp.int32(0), xp.int32(0), xp.TRUE)
    (highest, steps, _, _), (probes, worthy) = flow.do_while(advance, lambda carry: carry[3], first)
    return probes, worthy, highest, steps


def _climb_batches(
    landscape: Landscape, state: Array, shapes: Array, size: int, enough: Array, resolution: Array
) -> tuple[Probes, Array]:
    """Where a batch's `size` is large, only the most promising probes climb to the end."""
    endless = xp.full_like(shapes[0, 0], np.inf)
    probes = Probes(shapes, -endless, endless, shapes)
    if size <= SMALL_BATCH:
        return climb(landscape, probes, HEAT_STEPS + FINAL_STEPS, enough, resolution)

    probes, heat_steps = climb(landscape, probes, HEAT_STEPS, enough, resolution)
    # Most probes are falling into a cluster that exists, where log c is about minus the squared distance.
    # The promising ones are higher than their distance explains.
    distance = 2 - 2 * xp.max(overlaps(unit_roots(state), unit_roots(probes.shape)), 0)
    hope = probes.value + xp.minimum(probes.gain, abs(probes.value) / 2)
    promise = xp.where(hope > resolution, hope, (hope - resolution) / (abs(distance) + NEAREST * resolution))
    chosen = xp.argsort(-promise)[: max(FINALISTS, size // FINALIST_SHARE) * len(endless) // size]
    finalists = Probes(*(part[..., chosen] for part in probes))
    few, final_steps = climb(landscape, finalists, FINAL_STEPS, enough, resolution)
    probes = Probes(*(xp.set_at(whole, (..., chosen), part) for whole, part in zip(probes, few, strict=True)))
    return probes, heat_steps + final_steps


def upper_bound(rule: DirectRule, point: Point, seed: Array, tol: Array) -> Array:
    """An estimated upper bound on the optimum's merit: the search may miss a peak."""
    landscape, allowance = landscape_of(rule, point.cache.log_norm, tol)
    state, endless = point.state, rule.beta * np.inf

    def is_worthy(probes: Probes) -> Array:
        return probes.value > CLEAR_MISS

    _, _, highest, _ = search(
        landscape, state, state.shape[-1], seed, rule.rounding, is_worthy, endless, xp.TRUE
    )
    return point.merit + allowance + highest
