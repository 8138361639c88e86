"""The moves on a state's clusters: merge, add, split and shake. Each keeps the live clusters first."""

import jax.numpy as jnp
from jax import Array

from ibjax.bottleneck.gap.landscape import Landscape
from ibjax.bottleneck.gap.probes import Probes
from ibjax.bottleneck.model.merging import is_redundant, leaders, link, outranks, overlaps, pool, unit_roots
from ibjax.bottleneck.model.rule import DirectRule, is_live
from ibjax.fixed_point.linear import conjugate_gradients
from ibjax.fixed_point.newton import per_component
from ibjax.numerics.noise import reseed, uniform, uniform_rows
from ibjax.numerics.safe import matmul, normalise, safe_divide
from ibjax.tables import kernel
from ibjax.tables.base import Block

SAME_PEAK = 0.03
"""Probes closer than this, in β times the squared Hellinger distance, give one new cluster."""
SPLIT_SIZE = 0.3
SPLIT_STEPS = 30


def count_live(state: Array) -> Array:
    return is_live(state).sum(dtype=jnp.int32)


def jitter(seed: Array, like: Array, daring: Array) -> Array:
    """Random factors on a ranking. They grow with `daring`, so that a failed swap is not tried again."""
    return jnp.exp(daring * (2 * uniform(seed, jnp.arange(len(like)), like.dtype) - 1))


def tidy(
    state: Array, beta: Array, growth: Array, tol: Array, limit: Array, seed: Array, daring: Array
) -> tuple[Array, Array]:
    """Merge the redundant clusters, then the cheapest ones down to `limit`, and order by falling mass.

    Also returns whether the limit forced a merge.
    """
    links = link(state, beta, growth, tol)
    redundant = is_redundant(links, tol)
    worth = jnp.where(redundant, 0, links.cost * jitter(seed, links.cost, daring))
    forced = ~redundant & (outranks(worth).sum(0) >= limit)
    leader = leaders(links, redundant | forced)
    mass = jnp.zeros_like(links.mass).at[leader].add(links.mass)
    place = outranks(mass).sum(0, dtype=jnp.int32)
    return pool(state, place[leader]), forced.any()


def _slots(state: Array, priority: Array, wanted: Array) -> Array:
    """[S, U]: which free slot each wanted newcomer takes, by falling priority, while there is room."""
    rank = outranks(jnp.where(wanted, priority, -jnp.inf)).sum(0, dtype=jnp.int32)
    slot = count_live(state) + rank
    return (wanted[:, None] & (slot[:, None] == jnp.arange(state.shape[-1])[None, :])).astype(state.dtype)


def add(
    landscape: Landscape, state: Array, probes: Probes, worthy: Array, seed: Array, daring: Array
) -> tuple[Array, Array]:
    """Give the distinct worthy probes a place; also returns how many wanted one."""
    # Newton's estimate of the best mass for a lone newcomer, kept large enough to be noticed, and
    # small enough to grow: a light cluster that shrinks is taken to be dying.
    mass = landscape.reach(probes.shape, probes.value) * jnp.clip(2 * probes.value, 0.02, 0.8)
    priority = jnp.where(worthy, mass * probes.value * jitter(seed, mass, daring), -jnp.inf)
    roots = unit_roots(probes.shape)
    close = landscape.rule.beta * (2 - 2 * overlaps(roots, roots)) < SAME_PEAK
    wanted = worthy & ~(close & outranks(priority)).any(0)
    newcomers = matmul(kernel.flat(probes.shape) * mass[None, :], _slots(state, priority, wanted))
    total = newcomers.sum()
    share = jnp.minimum(total, 0.5)
    grown = (1 - share) * state + safe_divide(share, total) * newcomers.reshape(state.shape)
    return grown, wanted.sum(dtype=jnp.int32)


def split(
    rule: DirectRule, state: Array, encoder: Array | None, seed: Array, resolution: Array
) -> tuple[Array, Array, Array]:
    """Halve every unstable cluster; also returns how many there are, and the steps taken.

    Just past a transition the new peaks of c are too near and too low for a probe to find, and yet the
    rate is wrong to first order. Conjugate gradients from a random vector cannot converge on an unstable
    cluster: they end on a direction of negative curvature, along which it splits.
    """
    shapes, weights, inverse = normalise(state, (0, 1)), rule.weights(state), safe_divide(1, state)

    def operator(change: Array, push: Array) -> Array:
        response = kernel.respond(rule.source.rows, weights, encoder, push, coupled=False) * inverse
        # The last term sets aside a change of the cluster's mass alone, which is always neutral.
        return (1 + resolution) * change - response + per_component(shapes * change)

    size, width = kernel.flat(state).shape
    noise = uniform_rows(seed, jnp.arange(size), width, state.dtype).reshape(state.shape) - 0.5
    run = conjugate_gradients(
        operator,
        lambda change: rule.metric(state, change),
        lambda left, right: per_component(shapes * left * right),
        rule.metric(state, noise * jnp.sqrt(safe_divide(1, shapes)), -0.5),
        1e-3,
        SPLIT_STEPS,
        1e3 / resolution,
    )
    unstable = run.stopped.ravel()
    direction = run.direction - per_component(shapes * run.direction)
    length = jnp.sqrt(per_component(shapes * direction * rule.metric(state, direction)))
    half = state * (1 + jnp.clip(SPLIT_SIZE * safe_divide(direction, length), -0.9, 0.9)) / 2
    slots = _slots(state, per_component(state).ravel(), unstable)
    moved = matmul(kernel.flat(half), slots).reshape(state.shape)
    return state - half * slots.sum(1)[None, None, :] + moved, unstable.sum(dtype=jnp.int32), run.steps


def shake(rule: DirectRule, state: Array, seed: Array) -> Array:
    """Send a random share of the rows, from a tenth to all, to random clusters among the live ones."""
    weights, live = kernel.flat(rule.weights(state)), count_live(state)
    share = 0.1 * 15 ** uniform(seed, -1, state.dtype)

    def visit(block: Block) -> tuple[Array, None]:
        encoder, _ = kernel.softmax_with_norm(block.average(weights))
        draws = uniform_rows(reseed(seed, -2), block.index, 2, state.dtype)
        target = (draws[:, :1] * live).astype(jnp.int32) == jnp.arange(state.shape[-1])[None, :]
        moved = jnp.where(draws[:, 1:] < share, 0.99 * target.astype(state.dtype) + 0.01 * encoder, encoder)
        return kernel.joint_of(block, moved), None

    return rule.source.rows.scan(visit)[0].reshape(state.shape)
