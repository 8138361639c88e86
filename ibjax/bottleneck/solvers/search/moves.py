"""The moves on a state's clusters: add, split, perturb and reseed."""

import numpy as np
from jax import Array

from ibjax.bottleneck.model.merging import outranks, overlaps, pool, rank, unit_roots
from ibjax.bottleneck.model.rule import DirectRule, count_live, is_live
from ibjax.bottleneck.pricing.objective import PricingObjective
from ibjax.bottleneck.pricing.price import Probes
from ibjax.fixed_point.linear import conjugate_gradients
from ibjax.fixed_point.newton import per_component
from ibjax.numerics import flow, xp
from ibjax.numerics.noise import fold_in, uniform, uniform_rows
from ibjax.numerics.safe import normalise, safe_divide
from ibjax.tables import kernel
from ibjax.tables.base import Block

SAME_PEAK = 0.03
"""Probes closer than this, in β times the squared Hellinger distance, give one new cluster."""
LEAST_ENTRY, MOST_ENTRY = 0.02, 0.8
"""A newcomer's share of the rows that it draws on: large enough to be noticed, and small enough to grow,
since a light cluster that shrinks is taken to be dying."""
NEWCOMERS_MASS = 0.5
"""The most that all of them get together."""
SPLIT_SIZE, LARGEST_SPLIT = 0.3, 0.9
"""The length of the relative change between two halves, and the most that one entry changes."""
SPLIT_STEPS, SPLIT_RESIDUAL = 30, 1e-3
"""A cluster counts as stable after this many products, or at this residual."""
LEAST_SHAKEN, MOST_SHAKEN = 0.1, 1.5
"""The range of the share of rows that a perturb moves. Past 1 it is a fresh start."""
LEFT_BEHIND = 0.01
"""Of a row that moves, so that no cluster loses a label for good."""
LEAST_LIKE, MOST_LIKE = 0.3, 0.9
"""The range of a row's share in the cluster that is planted on it. The rest is the marginal."""


def _with_newcomers(
    state: Array, newcomers: Array, priority: Array, wanted: Array, width: int
) -> tuple[Array, Array]:
    """The wanted of `newcomers` [Y, Z, S] in the free slots, by falling priority; and which found room."""
    first = count_live(state)
    slot = xp.where(wanted, first + rank(xp.where(wanted, priority, -np.inf)), width)
    return pool(newcomers, slot, flow.fit(first + xp.count(wanted), width)), slot < width


def add(
    objective: PricingObjective, state: Array, probes: Probes, improving: Array, width: int
) -> tuple[Array, Array]:
    """Give the distinct improving probes a place within `width`; also returns how many wanted one."""
    # Newton's estimate of the best mass for a lone newcomer.
    mass = objective.reach(probes.shape, probes.value) * xp.clip(2 * probes.value, LEAST_ENTRY, MOST_ENTRY)
    priority = xp.where(improving, mass * probes.value, -np.inf)
    roots = unit_roots(probes.shape)
    close = objective.rule.beta * (2 - 2 * overlaps(roots, roots)) < SAME_PEAK
    wanted = improving & ~xp.any(close & outranks(priority), 0)
    newcomers, _ = _with_newcomers(state, probes.shape * mass[None, None, :], priority, wanted, width)
    total = xp.sum(newcomers)
    share = xp.minimum(total, NEWCOMERS_MASS)
    grown = (1 - share) * xp.resized(state, newcomers.shape[-1]) + safe_divide(share, total) * newcomers
    return grown, xp.count(wanted)


def split(
    rule: DirectRule, state: Array, seed: Array, resolution: Array, width: int
) -> tuple[Array, Array, Array]:
    """Halve every unstable cluster; also returns how many there are, and the steps taken.

    Just past a transition the new peaks of c are too near and too low for a probe to find, and yet the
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
        SPLIT_RESIDUAL,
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


def perturb(rule: DirectRule, state: Array, seed: Array) -> Array:
    """Send a random share of the rows to random clusters among the live ones."""
    weights, live = rule.weights(state), count_live(state)
    share = LEAST_SHAKEN * (MOST_SHAKEN / LEAST_SHAKEN) ** uniform(seed, -1, state.dtype)

    def visit(block: Block) -> tuple[Array, None]:
        encoder = kernel.encode(block, weights)
        draws = uniform_rows(fold_in(seed, -2), block.index, 2, state.dtype)
        target = xp.one_hot(
            (draws[:, 0] * live.astype(state.dtype)).astype(np.int32), state.shape[-1], state.dtype
        )
        moved = xp.where(draws[:, 1:] < share, target + LEFT_BEHIND * (encoder - target), encoder)
        return kernel.joint_of(block, moved), None

    return rule.source.rows.scan(visit)[0].reshape(state.shape)


def reseed(rule: DirectRule, state: Array, seed: Array) -> Array:
    """Put a cluster like a random row in the place of one or two others, or in an empty slot."""
    dtype, slots = state.dtype, xp.arange(state.shape[-1], state)
    draws = uniform(fold_in(seed, 0), slots, dtype)
    count, blend = uniform(fold_in(seed, 1), xp.arange(2, state), dtype)
    order = xp.argsort(xp.where(is_live(state).ravel(), draws, draws - 1))[:2]

    def scores(block: Block) -> Array:
        waits = -xp.log(uniform_rows(fold_in(seed, 2), block.index, 2, dtype))
        return 100 * (kernel.log_mass(block)[:, None] / 2 - xp.log(waits))

    rows, _ = kernel.softmax_over_rows(rule.source.rows, scores)
    blend = LEAST_LIKE + (MOST_LIKE - LEAST_LIKE) * blend
    shapes = blend * rows.reshape(*state.shape[:2], 2) + (1 - blend) * rule.source.marginal
    target = xp.where((xp.arange(2, state) == 0) | (count < 0.5), order, len(slots))
    planted = pool(shapes / len(slots), target, len(slots))
    return normalise(xp.where(is_live(planted), planted, state))
