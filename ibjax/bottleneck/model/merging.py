"""Finding the clusters of a state that are one cluster in all but name."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from ibjax.numerics.safe import first_largest, floor, matmul, normalise
from ibjax.tables.kernel import flat


class Links(NamedTuple):
    """Each cluster's nearest heavier neighbour, and roughly what merging into it would cost, in nats."""

    parent: Array
    cost: Array
    """0 for an empty cluster, which is its own parent; +inf for the heaviest."""
    mass: Array


def unit_roots(state: Array) -> Array:
    """[K, U]: √s for each cluster. Twice one less their overlap is the squared Hellinger distance."""
    return jnp.sqrt(normalise(flat(state), 0))


def overlaps(left: Array, right: Array) -> Array:
    """leftᵀ right. The barrier keeps the transpose out of the product, which it would slow on a CPU."""
    return matmul(lax.optimization_barrier(left.T), right)


def outranks(score: Array) -> Array:
    """[n, n]: whether the row comes before the column, by falling score and then by index."""
    index = jnp.arange(len(score))
    return (score[:, None] > score[None, :]) | (
        (score[:, None] == score[None, :]) & (index[:, None] < index[None, :])
    )


def link(state: Array, beta: Array, growth: Array, tol: Array) -> Links:
    """`growth` [U] is the factor by which one step changes each cluster's mass."""
    mass, roots = flat(state).sum(0), unit_roots(state)
    live, own = mass > floor(mass.dtype), jnp.arange(len(mass), dtype=jnp.int32)
    parent = first_largest(jnp.where(outranks(mass), overlaps(roots, roots), -1))
    # The overlaps are too coarse for near-duplicates, so the chosen distance is taken again.
    cost = beta * mass * jnp.square(roots - roots[:, parent]).sum(0)
    # A solve stops once a dying cluster is lighter than the tolerance, before it is empty.
    dying = (mass < jnp.minimum(2 * tol, 1e-4)) & (growth < 1 - jnp.sqrt(tol))
    cost = jnp.where(own == jnp.argmax(mass), jnp.inf, jnp.where(dying | ~live, 0, cost))
    return Links(jnp.where(live & (cost < jnp.inf), parent, own), cost, mass)


def is_redundant(links: Links, tol: Array) -> Array:
    """[U]: the empty, dying and duplicate clusters."""
    return links.cost < tol / 100


def leaders(links: Links, merged: Array) -> Array:
    """[U]: the cluster that each ends up in, when those marked `merged` join their parents."""
    leader = jnp.where(merged, links.parent, jnp.arange(len(merged), dtype=jnp.int32))
    return lax.fori_loop(0, len(merged).bit_length(), lambda _, leader: leader[leader], leader)


def pool(state: Array, target: Array) -> Array:
    """Add each cluster to the slot `target` names for it."""
    membership = (target[:, None] == jnp.arange(len(target))[None, :]).astype(state.dtype)
    return matmul(flat(state), membership).reshape(state.shape)
