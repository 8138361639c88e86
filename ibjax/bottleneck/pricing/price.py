"""Pricing a state: candidates ascend c from many starts, in batches, until one would improve the state."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jax import Array
from jax.typing import ArrayLike

from ibjax.bottleneck.model.merging import nearest_distance, unit_roots
from ibjax.bottleneck.model.rule import DirectRule
from ibjax.bottleneck.pricing.objective import PricingObjective, pricing_objective
from ibjax.bottleneck.pricing.starts import batch_parts, midpoints, starting_shapes
from ibjax.fixed_point.ascent import Ascent, ascend
from ibjax.numerics import flow, xp
from ibjax.numerics.devices import is_on_cpu
from ibjax.numerics.safe import normalise

SCREENING_STEPS, REFINING_STEPS = 6, 60
"""Every candidate of a large batch takes the first number of steps, and the most promising the second."""
SMALL_BATCH = 64
"""Up to this many candidates are all refined: screening them would save less than its own steps cost."""
LEAST_REFINED, REFINED_SHARE = 32, 8
"""At least this many are refined, and one in this many. That keeps nine in ten of those that improve."""
LEAST_GAIN = 1e-3
"""A candidate has reached its peak when a step adds less than this share of its log c."""
SAME_PEAK, STEEPNESS = 0.01, 10
"""A candidate has fallen into a cluster when ρ, β times their squared Hellinger distance, is under the first
number and log c under −ρ² times the second. A peak between the two would need a larger quartic term."""
SCREENING_PARTS, LEAST_PART = 8, 32
"""Compiled code on a CPU screens a batch in so many parts, and skips those whose candidates have ended."""
LIGHT_PEAK, MOST_ADJUSTMENTS = 0.03, 3
"""The duals are adjusted to a peak, so many times at most, if that costs under this share of its height."""
ARRIVED = np.inf
"""Stands for the value of a candidate that has reached a cluster, since no ascent goes on from it."""


class PricingConfig(NamedTuple):
    width: int
    """The slots of the search, which set the size of a batch."""
    n_batches: Array
    seed: Array
    tol: Array
    resolution: Array
    """The least change of log c that counts."""
    threshold: ArrayLike
    """A candidate whose log c is over this is improving, and no further batch is tried."""
    enough: ArrayLike = np.inf
    """A candidate stops at this log c."""
    carried: Array | None = None
    """[Y, Z, S]: more starts for the first batch; zeros where there are none."""
    refining_steps: ArrayLike = REFINING_STEPS
    is_at_rest: Array = xp.FALSE
    """Whether the state's own clusters are known to have log c under `resolution`."""


class Prices(NamedTuple):
    objective: PricingObjective
    candidates: Ascent
    """The last batch, by falling promise if it was screened."""
    excess: Array
    """The highest log c found, or 0."""
    steps: Array

    @property
    def gap(self) -> Array:
        """How far the optimum's merit can be above the state's, unless a peak was missed."""
        return self.objective.allowance + self.excess


class _Batches(NamedTuple):
    log_norm: Array
    allowance: Array
    excess: Array
    steps: Array
    batch: Array
    adjustments: Array
    goes_on: Array


def price(rule: DirectRule, state: Array, log_norm: Array, config: PricingConfig) -> Prices:
    """Look for the clusters that `state` lacks. `log_norm` is its log N(x), per row."""
    first, clusters = pricing_objective(rule, log_norm, config.tol), unit_roots(state)
    between = midpoints(clusters, rule.beta, batch_parts(rule.source.rows.n_rows, config.width)[0])
    carried = [] if config.carried is None else [config.carried]
    extra = xp.concatenate([*carried, between.reshape(*state.shape[:2], -1)], -1)
    n_extra = extra.shape[-1]

    def objective_of(run: _Batches) -> PricingObjective:
        return first._replace(log_norm=run.log_norm, allowance=run.allowance)

    def advance(run: _Batches) -> tuple[_Batches, Ascent]:
        objective, is_first = objective_of(run), run.batch == 0
        count = flow.at_once(xp.where(is_first, 1, config.n_batches - run.batch))
        starts = starting_shapes(objective, config.width, config.seed, run.batch, count)
        more = extra[..., : flow.fit(xp.where(is_first, n_extra, 0), n_extra)]
        starts = xp.concatenate([starts, xp.where(is_first, more, 0)], -1)
        found, steps = _ascend_batches(objective, clusters, config, starts, count)
        top, run = xp.max(found.value), run._replace(steps=run.steps + steps)
        improves, batch = top > config.threshold, run.batch + count
        onward = run._replace(
            excess=xp.maximum(run.excess, top), batch=batch, goes_on=~improves & (batch < config.n_batches)
        )

        def again_if_light() -> _Batches:
            # The bound prices a cluster as if it could take all the mass, which one of light rows cannot.
            new = objective.adjusted(found)
            again = run._replace(
                log_norm=new.log_norm, allowance=new.allowance, adjustments=run.adjustments + 1
            )
            return flow.select(new.allowance - run.allowance < LIGHT_PEAK * top, again, onward)

        may_adjust = (~improves | (config.enough == np.inf)) & (run.adjustments < MOST_ADJUSTMENTS)
        return flow.when(may_adjust & (top > config.resolution / LIGHT_PEAK), again_if_light, onward), found

    zero = xp.int32(0)
    start = _Batches(
        first.log_norm,
        first.allowance,
        0 * config.tol,
        steps=zero,
        batch=zero,
        adjustments=zero,
        goes_on=xp.TRUE,
    )
    end, candidates = flow.do_while(advance, lambda run: run.goes_on, start)
    return Prices(objective_of(end), candidates, end.excess, end.steps)


def _ascend_batches(
    objective: PricingObjective, clusters: Array, config: PricingConfig, starts: Array, count: int
) -> tuple[Ascent, Array]:
    """The candidates of `count` batches, and the steps taken. `clusters` are the state's, as unit roots."""
    rule, resolution = objective.rule, config.resolution

    def is_rising(found: Ascent) -> Array:
        return found.gain > LEAST_GAIN * xp.minimum(abs(found.value), 1) + resolution

    def is_rising_apart(found: Ascent) -> Array:
        distance = rule.beta * nearest_distance(clusters, found.best)
        is_inside = (distance < SAME_PEAK) & (found.value < -STEEPNESS * distance**2) & (found.gain < np.inf)
        return is_rising(found) & ~is_inside

    size = sum(batch_parts(rule.source.rows.n_rows, config.width))
    if size <= SMALL_BATCH:
        most = SCREENING_STEPS + REFINING_STEPS
        return ascend(objective.step, starts, most, is_rising_apart, config.enough)
    # No more than a batch at a time, so that the first one's extra starts widen no array over the rows.
    is_parted = xp.is_jax(starts) and is_on_cpu(starts)
    part = max(LEAST_PART, size // SCREENING_PARTS) if is_parted else size * count
    found, screening = _screen(objective, clusters, starts, is_rising, config, part)
    # Most are falling into a cluster that exists, where log c is about minus the squared distance. The
    # promising ones are higher than their distance explains.
    hope = found.value + xp.minimum(found.gain, abs(found.value) / 2)
    distance = abs(nearest_distance(clusters, found.best)) + resolution / 16
    promise = xp.where(hope > resolution, hope, (hope - resolution) / distance)
    n_refined = max(LEAST_REFINED, size // REFINED_SHARE) * count
    found = found.take(
        xp.argsort(-promise)[: flow.fit(n_refined + xp.count(hope > resolution), size * count)]
    )
    starts = normalise(found.image[..., :n_refined], (0, 1))
    best, refining = ascend(objective.step, starts, config.refining_steps, is_rising_apart, config.enough)
    joined = (
        xp.concatenate(parts, -1) for parts in zip(best, found.take(slice(n_refined, None)), strict=True)
    )
    return Ascent(*joined), screening + refining


def _screen(
    objective: PricingObjective,
    clusters: Array,
    starts: Array,
    is_rising: Callable[[Ascent], Array],
    config: PricingConfig,
    part: int,
) -> tuple[Ascent, Array]:
    """The first steps of every candidate. One ends on reaching a cluster, as most do at once at a large β."""

    def step(shapes: Array) -> tuple[Array, Array]:
        image, value = objective.step(shapes)
        distance = objective.rule.beta * nearest_distance(clusters, image)
        # No peak so near a cluster is high enough to count.
        has_arrived = (STEEPNESS * distance**2 < config.resolution) & (value < config.resolution)
        return image, xp.where(has_arrived & config.is_at_rest, ARRIVED, value)

    found, steps = ascend(step, starts, SCREENING_STEPS, is_rising, config.enough, part)
    has_ended = ~xp.isfinite(found.value)
    # Those that arrived or never started must not seem promising, or they would crowd out better ones.
    image = xp.where(found.value[None, None, :] == -np.inf, objective.rule.source.marginal, found.image)
    best = xp.where(has_ended[None, None, :], image, found.best)
    return Ascent(
        best, xp.where(has_ended, -1, found.value), xp.where(has_ended, 0, found.gain), image
    ), steps
