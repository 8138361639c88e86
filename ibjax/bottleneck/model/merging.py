"""Merging: the distances between clusters, and finding those that are one cluster in all but name."""

from typing import NamedTuple

import numpy as np
from jax import Array

from ibjax.fixed_point.newton import per_component
from ibjax.numerics import flow, xp
from ibjax.numerics.safe import floor, normalise
from ibjax.tables.kernel import flat

DYING_MASS = 1e-4
"""However loose the tolerance, a heavier cluster is not taken to be dying."""
SAME_CLUSTER = 0.01
"""Times the tolerance: the cost of a merge that counts as none."""


class Links(NamedTuple):
    """Each cluster's nearest heavier neighbour, and roughly what merging into it would cost, in nats."""

    parent: Array
    cost: Array
    """0 for an empty cluster, which is its own parent; +inf for the heaviest."""
    mass: Array


def unit_roots(state: Array) -> Array:
    """[K, U]: √s for each cluster. Twice one less their overlap is the squared Hellinger distance."""
    return xp.sqrt(normalise(flat(state), 0))


def overlaps(left: Array, right: Array) -> Array:
    """leftᵀ right. The barrier keeps the transpose out of the product, which it would slow on a CPU."""
    return xp.matmul(xp.barrier(left.T), right)


def nearest_distance(roots: Array, shapes: Array) -> Array:
    """[S]: from each distribution of `shapes` [Y, Z, S] to the nearest of `roots`, as a squared distance."""
    return 2 - 2 * xp.max(overlaps(roots, xp.sqrt(flat(shapes))), 0)


def is_repeated(shapes: Array, score: Array, distance: Array) -> Array:
    """[S]: whether one with a higher score lies within this squared distance."""
    roots = unit_roots(shapes)
    return xp.any((2 - 2 * overlaps(roots, roots) < distance) & outranks(score), 0)


def outranks(score: Array) -> Array:
    """[n, n]: whether the row comes before the column, by falling score and then by index."""
    index = xp.arange(len(score), score)
    return xp.where(
        score[:, None] == score[None, :], index[:, None] < index[None, :], score[:, None] > score[None, :]
    )


def rank(score: Array) -> Array:
    """[n]: each entry's place by falling score."""
    # The matrix compiles to one kernel, where sorting takes several.
    return xp.count(outranks(score), 0) if xp.is_jax(score) else xp.argsort(xp.argsort(-score))


def link(state: Array, beta: Array, image: Array, tol: Array) -> Links:
    """`image` is the state one step on, which shows the clusters that are dying."""
    mass, roots = per_component(state).ravel(), unit_roots(state)
    live, own = mass > floor(mass.dtype), xp.arange(len(mass), mass)
    parent = xp.argmax(xp.where(outranks(mass), overlaps(roots, roots), -1))
    # The overlaps are too coarse for near-duplicates, so the chosen distance is taken again.
    cost = beta * mass * xp.sum((roots - roots[:, parent]) ** 2, 0)
    # A solve stops once a dying cluster is lighter than the tolerance, before it is empty.
    dying = (mass < xp.minimum(2 * tol, DYING_MASS)) & (
        per_component(image).ravel() < (1 - xp.sqrt(tol)) * mass
    )
    cost = xp.where(own == xp.argmax(mass), np.inf, xp.where(dying | ~live, 0, cost))
    return Links(xp.where(live & (cost < np.inf), parent, own), cost, mass)


def is_redundant(links: Links, tol: Array) -> Array:
    """[U]: the empty, dying and duplicate clusters."""
    return links.cost < SAME_CLUSTER * tol


def leaders(links: Links, merged: Array) -> Array:
    """[U]: the cluster that each ends up in, when those marked `merged` join their parents."""
    leader = xp.where(merged, links.parent, xp.arange(len(merged), merged))
    return flow.repeat(len(merged).bit_length(), lambda _, leader: leader[leader], leader)


def pool(state: Array, target: Array, width: int | None = None) -> Array:
    """Add each cluster to the slot `target` names for it."""
    membership = xp.one_hot(target, width or len(target), state.dtype)
    return xp.matmul(flat(state), membership).reshape(*state.shape[:2], -1)
