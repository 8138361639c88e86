"""Clusters as trees."""

from __future__ import annotations

from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from ibjax import Solution
from ibjax.plot.style import axes_or_new, evenly, name_rows, points_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_DRAWN_ROWS, _DRAWN_POINTS = 2000, 100
"""About as many as a figure has pixels, and room for branches."""


def splitting(solutions: Solution, *, ax: Axes | None = None) -> Axes:
    """The clusters of a sweep as a tree that branches as λ grows.

    The rows of X run down the side, similar ones together. Each cluster is drawn at the mean height of its
    members, with a width that shows its mass, and is joined to the cluster most like it at the next λ.
    The points are spaced evenly, since most splits crowd next to λ = 1.

    >>> import ibjax.plot
    >>> ibjax.plot.splitting(ibjax.sweep([[45, 5], [5, 45]], beta=[1, 2, 5])).get_xlabel()
    'λ'
    """
    solutions, order = points_of(solutions)
    if len(order) < 2:
        raise ValueError("splitting needs a sweep of two or more points")
    ax, order = axes_or_new(ax), order[evenly(len(order), _DRAWN_POINTS)]
    from matplotlib.collections import LineCollection

    masses, encoders = [], []
    for point in order:
        chances, mass = np.asarray(solutions[point].encoder), solutions.cluster_mass[point]
        rows = evenly(len(chances), _DRAWN_ROWS)
        seen = (mass > 0) & (chances[rows].sum(axis=0) > 0)
        masses.append(mass[seen])
        encoders.append(chances[rows][:, seen])
    ranked = _similar_together(encoders)
    members = [chances[ranked] / chances.sum(axis=0) for chances in encoders]
    heights = [np.arange(len(rows)) @ shares for shares in members]
    segments, widths = [], []
    for left, right in pairwise(range(len(order))):
        overlap = np.sqrt(members[left]).T @ np.sqrt(members[right])
        parents = ((parent, child) for child, parent in enumerate(overlap.argmax(axis=0)))
        for parent, child in sorted({*parents, *enumerate(overlap.argmax(axis=1))}):
            segments.append([(left, heights[left][parent]), (right, heights[right][child])])
            widths.append(0.5 + 6 * min(masses[left][parent], masses[right][child]))
    ax.add_collection(LineCollection(segments, linewidths=widths, color="C0", capstyle="round"))
    ax.autoscale_view()
    name_rows(ax, solutions, rows[ranked])
    ax.yaxis.set(ticks_position="right", label_position="right")
    ticks = evenly(len(order), 5)
    ax.set_xticks(ticks, [f"{lam:.4g}" for lam in solutions.lam[order[ticks]]])
    ax.set(xlabel="λ", ylim=(len(rows) - 0.5, -0.5))
    return ax


def _similar_together(encoders: list[np.ndarray]) -> np.ndarray:
    """An order of the rows in which those that share clusters along the sweep are neighbours."""
    from scipy.cluster.hierarchy import leaves_list, linkage

    _, group = np.unique(encoders[-1].argmax(axis=1), return_inverse=True)
    if not group.any():
        return np.arange(len(group))
    belongs = np.arange(group.max() + 1)[:, None] == group
    features = (belongs / belongs.sum(axis=1, keepdims=True)) @ np.hstack(encoders)
    leaves = leaves_list(linkage(features, "average", optimal_ordering=True))
    leaves = leaves if leaves[0] < leaves[-1] else leaves[::-1]
    return np.argsort(np.argsort(leaves)[group], kind="stable")
