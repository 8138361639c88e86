"""The two ways to grow a state: add candidates, and split unstable clusters."""

import numpy as np
from jax import Array

from ibjax.bottleneck.model.merging import is_repeated, pool, rank
from ibjax.bottleneck.model.rule import DirectRule, count_live
from ibjax.bottleneck.pricing.price import Prices
from ibjax.fixed_point.linear import conjugate_gradients
from ibjax.fixed_point.newton import per_component
from ibjax.numerics import flow, xp
from ibjax.numerics.noise import uniform_rows
from ibjax.numerics.safe import normalise, safe_divide
from ibjax.tables import kernel

SAME_NEWCOMER = 0.03
"""Candidates closer than this, in β times the squared Hellinger distance, give one new cluster."""
LEAST_ENTRY, MOST_ENTRY = 0.02, 0.8
"""A newcomer's share of the rows that it draws on: large enough to be noticed, and small enough to grow,
since a light cluster that shrinks is taken to be dying."""
NEWCOMERS_MASS = 0.5
"""The most that all of them get together, so that the present clusters survive."""
SPLIT_SIZE, LARGEST_SPLIT = 0.3, 0.9
"""The length of the relative change between two halves, and the most that leaves an entry positive."""
SPLIT_STEPS, SPLIT_RESIDUAL = 30, 1e-3
"""A cluster counts as stable after this many products, or once no more of a random change is unexplored."""


def _with_newcomers(
    state: Array, newcomers: Array, priority: Array, wanted: Array, width: int
) -> tuple[Array, Array]:
    """The wanted of `newcomers` [Y, Z, S] in the free slots, by falling priority; and which found room."""
    first = count_live(state)
    slot = xp.where(wanted, first + rank(xp.where(wanted, priority, -np.inf)), width)
    return pool(newcomers, slot, flow.fit(first + xp.count(wanted), width)), slot < width


def add(prices: Prices, state: Array, improving: Array, width: int) -> tuple[Array, Array]:
    """Give the distinct improving candidates a place within `width`; also returns how many wanted one."""
    shapes, value, beta = prices.candidates.best, prices.candidates.value, prices.objective.rule.beta
    # Newton's estimate of the best mass for a lone newcomer.
    mass = prices.objective.support(prices.candidates) * xp.clip(2 * value, LEAST_ENTRY, MOST_ENTRY)
    priority = xp.where(improving, mass * value, -np.inf)
    wanted = improving & ~is_repeated(shapes, priority, SAME_NEWCOMER / beta)
    newcomers, _ = _with_newcomers(state, shapes * mass[None, None, :], priority, wanted, width)
    total = xp.sum(newcomers)
    share = xp.minimum(total, NEWCOMERS_MASS)
    grown = (1 - share) * xp.resized(state, newcomers.shape[-1]) + safe_divide(share, total) * newcomers
    return grown, xp.count(wanted)


def split(
    rule: DirectRule, state: Array, seed: Array, resolution: Array, width: int
) -> tuple[Array, Array, Array]:
    """Halve every unstable cluster; also returns how many there are, and the steps taken.

    Just past a transition the new peaks of c are too near and too low for pricing to find, and yet the
    rate is wrong to first order. Conjugate gradients from a random vector cannot converge on an unstable
    cluster: they end on a direction of negative curvature, along which it splits.
    """
    rows, weights, metric = rule.source.rows, rule.weights(state), rule.metric(state)
    shapes, encoder = normalise(state, (0, 1)), kernel.kept_encoder(rows, weights)

    def operator(change: Array, push: Array) -> Array:
        response = safe_divide(kernel.respond(rows, weights, encoder, push, coupled=False), state)
        # The last term sets aside a change of the cluster's mass alone, which is always neutral.
        return (1 + resolution) * change - response + per_component(shapes * change)

    def inner(left: Array, right: Array) -> Array:
        return per_component(shapes * left * right)

    cells = xp.arange(len(kernel.flat(state)), state)
    noise = uniform_rows(seed, cells, state.shape[-1], state.dtype).reshape(state.shape) - 0.5
    run = conjugate_gradients(
        operator,
        lambda change: (change, metric(change)),
        inner,
        rule.metric(state, -0.5)(noise * xp.sqrt(safe_divide(1, shapes))),
        lambda _: SPLIT_RESIDUAL**2,
        SPLIT_STEPS,
        1 / (SPLIT_RESIDUAL * resolution),
    )
    unstable = run.stopped.ravel()

    def halved() -> Array:
        direction = run.direction - per_component(shapes * run.direction)
        change = SPLIT_SIZE * safe_divide(direction, xp.sqrt(inner(direction, metric(direction))))
        half = state * (1 + xp.clip(change, -LARGEST_SPLIT, LARGEST_SPLIT)) / 2
        halves, has_room = _with_newcomers(state, half, per_component(state).ravel(), unstable, width)
        return xp.resized(xp.where(has_room[None, None, :], state - half, state), halves.shape[-1]) + halves

    return flow.when(xp.any(unstable), halved, state), xp.count(unstable), run.steps
