"""The gap search: probes climb c from many starts, in batches, until one finds a cluster worth adding."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jax import Array

from ibjax.bottleneck.model.merging import overlaps, unit_roots
from ibjax.bottleneck.model.rule import DirectRule
from ibjax.bottleneck.pricing.objective import PricingObjective, pricing_objective
from ibjax.bottleneck.pricing.starts import batch_count, probe_counts, starting_shapes
from ibjax.fixed_point.update import Point
from ibjax.numerics import flow, xp
from ibjax.numerics.safe import normalise
from ibjax.tables.kernel import flat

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
HOME, STEEPNESS = 0.01, 10
"""A probe has fallen into a cluster when ρ, β times their squared Hellinger distance, is under the first
number and log c under −ρ² times the second. A peak between the two would need a larger quartic term."""
LIGHT_PEAK, MOST_LEVELLINGS = 0.03, 3
"""A peak is levelled, so many times at most, if that costs the bound under this share of its height."""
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
    objective: PricingObjective,
    probes: Probes,
    max_steps: Array | int,
    enough: Array,
    resolution: Array,
    homes: Array | None = None,
) -> tuple[Probes, Array]:
    """Ascent with Nesterov's momentum, which restarts for a probe that overshoots. Also returns the steps.

    A probe stops once it has fallen into a cluster of `homes`, which are unit roots.
    """

    def running(carry: tuple[Climbing, Array]) -> Array:
        (probes, _, _), steps = carry
        least_gain = LEAST_GAIN * xp.minimum(abs(probes.value), 1) + resolution
        return xp.any((probes.value < enough) & (probes.gain > least_gain)) & (steps < max_steps)

    def step(climbing: Climbing) -> Climbing:
        probes, trial, streak = climbing
        moved, value = objective.step(trial)
        better = (value > probes.value) & (probes.value < enough)
        gain = xp.where(better, value - probes.value, xp.where(streak > 1, probes.gain, 0))
        momentum, is_kept = (
            (better.astype(streak.dtype) * streak / (streak + 3))[None, None, :],
            better[None, None, :],
        )
        shape, moved = xp.where(is_kept, trial, probes.shape), xp.where(is_kept, moved, probes.moved)
        if homes is not None:
            distance = objective.rule.beta * distance_to(homes, shape)
            is_home = (distance < HOME) & (value < -STEEPNESS * distance**2) & better & (gain < np.inf)
            gain = xp.where(is_home, 0, gain)
        ahead = xp.maximum(moved + momentum * (moved - probes.moved), LEAST_KEPT * moved)
        probes = Probes(shape, xp.where(better, value, probes.value), gain, moved)
        return probes, ahead / xp.sum(ahead, (0, 1), True), xp.where(better, streak + 1, 0)

    def advance(carry: tuple[Climbing, Array]) -> tuple[Climbing, Array]:
        # A slow probe does not keep the loop going, but it climbs on while others do: it may be on a saddle.
        return step(carry[0]), carry[1] + 1

    first = probes, probes.moved, xp.zeros_like(probes.value)
    (probes, _, _), steps = flow.while_loop(running, advance, (first, xp.int32(0)))
    return probes, steps


def distance_to(homes: Array, shapes: Array) -> Array:
    return 2 - 2 * xp.max(overlaps(homes, xp.sqrt(flat(shapes))), 0)


def _starting(shapes: Array) -> Probes:
    endless = xp.full_like(shapes[0, 0], np.inf)
    return Probes(shapes, -endless, endless, shapes)


class _Batches(NamedTuple):
    log_norm: Array
    allowance: Array
    highest: Array
    steps: Array
    batch: Array
    levellings: Array
    goes_on: Array


def search(
    objective: PricingObjective,
    state: Array,
    width: int,
    seed: Array,
    resolution: Array,
    is_improving: Callable[[Probes], Array],
    enough: Array,
    persists: Array,
    candidates: Array | None = None,
    final_steps: Array | int = FINAL_STEPS,
) -> tuple[PricingObjective, Probes, Array, Array, Array]:
    """The last objective and probes, which are improving, the highest log c of all and 0, and the steps taken.

    A batch suits a search in `width` slots. A probe stops once its log c is `enough`. Only a search that
    `persists` tries a second batch. A large batch is joined by the `candidates` [Y, Z, S] that are not zero.
    """
    size = sum(probe_counts(objective.rule.source.rows.n_rows, width))
    n_batches = xp.where(persists, batch_count(objective.rule.source, size), 1)

    homes = unit_roots(state)

    def at(run: _Batches) -> PricingObjective:
        return objective._replace(log_norm=run.log_norm, allowance=run.allowance)

    def advance(run: _Batches) -> tuple[_Batches, tuple[Probes, Array]]:
        together = flow.at_once(xp.where(run.batch == 0, 1, n_batches - run.batch))

        def starts(objective: PricingObjective) -> Array:
            shapes = starting_shapes(objective, width, seed, run.batch, together)
            if candidates is None:
                return shapes
            is_given = (xp.sum(candidates, (0, 1), True) > 0) & (run.batch == 0)
            given = xp.where(is_given, candidates, objective.rule.source.marginal)
            return xp.concatenate([given.astype(shapes.dtype), shapes], -1)

        probes, steps = _climb_batches(
            at(run), homes, starts, size, together, final_steps, enough, resolution
        )
        improving, top, steps = is_improving(probes), xp.max(probes.value), run.steps + steps
        is_wanted, batch = xp.any(improving), run.batch + together
        goes_on = ~is_wanted & (batch < n_batches)
        onward = run._replace(highest=xp.maximum(run.highest, top), steps=steps, batch=batch, goes_on=goes_on)

        def again_if_light() -> _Batches:
            # The bound prices a cluster as if it could take all the mass, which one of light rows cannot.
            _, log_norm, _, allowance = at(run).levelled(probes.shape, probes.value)
            again = _Batches(log_norm, allowance, run.highest, steps, run.batch, run.levellings + 1, xp.TRUE)
            return flow.select(allowance - run.allowance < LIGHT_PEAK * top, again, onward)

        may_level = (~is_wanted | (enough == np.inf)) & (run.levellings < MOST_LEVELLINGS)
        levels = may_level & (top > resolution / LIGHT_PEAK)
        return flow.when(levels, again_if_light, onward), (probes, improving)

    zero = xp.int32(0)
    first = _Batches(objective.log_norm, objective.allowance, 0 * resolution, zero, zero, zero, xp.TRUE)
    end, found = flow.do_while(advance, lambda run: run.goes_on, first)
    return at(end), *found, end.highest, end.steps


def _climb_batches(
    objective: PricingObjective,
    homes: Array,
    starts: Callable[[PricingObjective], Array],
    size: int,
    together: int,
    max_steps: Array | int,
    enough: Array,
    resolution: Array,
) -> tuple[Probes, Array]:
    """Where a batch's `size` is large, only the most promising probes climb to the end."""
    if size <= SMALL_BATCH:
        return climb(
            objective, _starting(starts(objective)), HEAT_STEPS + FINAL_STEPS, enough, resolution, homes
        )

    def heats(
        objective: PricingObjective, homes: Array, enough: Array, resolution: Array
    ) -> tuple[Probes, Array]:
        """The probes by falling promise. NumPy drops those that are neither finalists nor hopeful."""
        noise = xp.maximum(resolution, objective.rule.rounding)
        probes, steps = climb(objective, _starting(starts(objective)), HEAT_STEPS, enough, noise)
        # Most probes are falling into a cluster that exists, where log c is about minus the squared distance.
        # The promising ones are higher than their distance explains.
        distance = abs(distance_to(homes, probes.shape))
        hope = probes.value + xp.minimum(probes.gain, abs(probes.value) / 2)
        promise = xp.where(hope > noise, hope, (hope - noise) / (distance + NEAREST * noise))
        order = xp.argsort(-promise)[: flow.fit(count + xp.count(hope > noise), len(hope))]
        is_noise = abs(probes.value) < objective.rule.rounding
        probes = probes._replace(value=xp.where(is_noise, 0, probes.value))
        return Probes(*(part[..., order] for part in probes)), steps

    count = max(FINALISTS, size // FINALIST_SHARE) * together
    probes, heat_steps = heats(objective, homes, enough, resolution)
    finalists = _starting(normalise(probes.moved[..., :count], (0, 1)))
    few, final_steps = climb(objective, finalists, max_steps, enough, resolution, homes)
    joined = (xp.concatenate([first, part[..., count:]], -1) for first, part in zip(few, probes, strict=True))
    return Probes(*joined), heat_steps + final_steps


def upper_bound(rule: DirectRule, point: Point, seed: Array, tol: Array) -> Array:
    """An estimated upper bound on the optimum's merit: the search may miss a peak."""
    objective = pricing_objective(rule, point.cache.log_norm, tol)
    state, endless = point.state, rule.beta * np.inf

    def is_improving(probes: Probes) -> Array:
        return probes.value > CLEAR_MISS

    objective, _, _, highest, _ = search(
        objective, state, state.shape[-1], seed, rule.rounding, is_improving, endless, xp.TRUE
    )
    return point.merit + objective.allowance + highest
