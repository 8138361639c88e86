"""Clusters as trees."""

from __future__ import annotations

from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from ibjax import MergeTree, Solution
from ibjax.numerics.checks import expect
from ibjax.plot.style import COLOURS, MOST_ROWS, axes_or_new, evenly, name_rows, points_of, short

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_DRAWN_ROWS, _DRAWN_POINTS = 2000, 100
"""About as many as a figure has pixels, and room for branches."""


def merge_tree(tree: MergeTree, *, ax: Axes | None = None) -> Axes:
    """The result of `ibjax.merge_tree`, with its labels. Each merge stands at the relevance lost so far.

    Most merges lose little, so the axis is in square roots. Past 200 rows, a leaf is a cluster of them.

    >>> import ibjax
    >>> ibjax.plot.merge_tree(ibjax.merge_tree([[9, 1], [2, 8], [7, 3]])).get_xlabel()
    'relevance lost, bits'
    """
    from scipy.cluster.hierarchy import dendrogram

    linkage, n_rows = expect(tree, MergeTree, "merge_tree").linkage, len(tree.relevance)
    if n_rows < 2:
        raise ValueError("the tree has one row, so there is no merge to draw")

    def name(node: int) -> str:
        row, more = node, f" and {linkage[node - n_rows, 3] - 1:,.0f} more" if node >= n_rows else ""
        while row >= n_rows:
            row = int(linkage[row - n_rows, 0])
        return short(tree.labels[row] if tree.labels else row) + more

    ax, layout = axes_or_new(ax), dendrogram(linkage, MOST_ROWS, "lastp", no_plot=True)
    # SciPy puts the leaves at 5, 15, 25, …
    ax.plot(
        np.transpose(layout["dcoord"]), np.transpose(layout["icoord"]) / 10 - 0.5, "-", c=COLOURS[0], lw=1
    )
    ax.set_xscale("function", functions=(lambda x: np.sign(x) * abs(x) ** 0.5, lambda x: x * abs(x)))
    ticks = [float(f"{linkage[-1, 2] * share:.1g}") for share in (0, 0.04, 0.2, 0.5, 1)]
    ax.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    ax.set(xlabel="relevance lost, bits", xlim=(0, 1.05 * linkage[-1, 2] or 1))
    name_rows(ax, [name(leaf) for leaf in layout["leaves"]], "")
    return ax


def splitting(solutions: Solution, *, ax: Axes | None = None) -> Axes:
    """The clusters of a sweep as a tree that branches as λ grows.

    The rows of X run down the side, similar ones together. Each cluster is drawn at the mean height of its
    members, with a width that shows its mass, and is joined to the cluster most like it at the next λ.
    The points are spaced evenly, since most splits crowd next to λ = 1. At most 100 points and 2,000 rows
    are drawn.

    >>> import ibjax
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
    ax.add_collection(LineCollection(segments, linewidths=widths, color=COLOURS[0], capstyle="round"))
    ax.autoscale_view()
    labels = solutions.labels
    names = [short(labels.x[row] if labels.x else row) for row in rows[ranked]]
    name_rows(ax, names, short(labels.x_names) or "x")
    ax.yaxis.set(ticks_position="right", label_position="right")
    ticks = evenly(len(order), 5)
    ax.set_xticks(ticks, [f"{lam:.4g}" for lam in solutions.lam[order[ticks]]])
    ax.set_xlabel("λ")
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
