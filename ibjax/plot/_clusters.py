"""Pictures of who is in which cluster."""

from itertools import pairwise

import numpy as np

from ibjax.bottleneck.model.solution import Solution
from ibjax.plot._canvas import PLAIN, Axes, axes, points_of, short

_NAMED_ROWS, _DRAWN_ROWS, _DRAWN_POINTS = 40, 2000, 100
"""About as many as a figure of the usual size has lines of text, pixels, and room for branches."""


def encoder(solution: Solution, *, ax: Axes | None = None) -> Axes:
    """P(u|x) of one solution as a heat map, with the rows grouped by their likeliest cluster.

    Empty clusters are left out, and the others keep their numbers. Of many rows, 40 are named.

    >>> import ibjax.plot
    >>> ibjax.plot.encoder(ibjax.solve([[45, 5], [5, 45]], beta=5)).get_xlabel()
    'cluster'
    """
    solutions, order = points_of(solution)
    if len(solutions) != 1:
        raise ValueError(f"encoder draws one solution, not a sweep of {len(solutions)}; index it first")
    solution, ax = solutions[order[0]], axes(ax)
    clusters = np.flatnonzero(solution.cluster_mass > 0)
    chances = np.asarray(solution.encoder)[:, clusters]
    rows = np.lexsort((-chances.max(axis=1).round(3), chances.argmax(axis=1)))
    image = ax.imshow(chances[rows], aspect="auto", cmap="Blues", vmin=0, vmax=1, interpolation="nearest")
    ax.figure.colorbar(image, ax=ax, label="P(cluster | x)")
    named = _evenly(len(clusters), 20)
    ax.set_xticks(named, map(str, clusters[named]))
    _name_rows(ax, solution, rows)
    ax.set(xlabel="cluster", title=f"λ = {solution.lam:.4g}, rate {solution.rate:.3g} bits")
    return ax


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
    ax, order = axes(ax), order[_evenly(len(order), _DRAWN_POINTS)]
    from matplotlib.collections import LineCollection

    masses, encoders = [], []
    for point in order:
        chances, mass = np.asarray(solutions[point].encoder), solutions.cluster_mass[point]
        rows = _evenly(len(chances), _DRAWN_ROWS)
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
    _name_rows(ax, solutions, rows[ranked])
    ax.yaxis.set(ticks_position="right", label_position="right")
    ticks = _evenly(len(order), 5)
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
    if leaves[0] > leaves[-1]:
        leaves = leaves[::-1]
    return np.argsort(np.argsort(leaves)[group], kind="stable")


def _evenly(count: int, most: int) -> np.ndarray:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def _name_rows(ax: Axes, solution: Solution, rows: np.ndarray) -> None:
    labels, named = solution.labels, _evenly(len(rows), _NAMED_ROWS)
    texts = [short(row if labels.x is None else labels.x[row]) for row in rows[named]]
    ax.set_yticks(named, texts, fontsize="medium" if len(named) <= 20 else "x-small", **PLAIN)
    ax.set_ylabel(short(labels.x_names, 60) or "x", **PLAIN)
