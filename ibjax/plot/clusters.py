"""The clusters of one solution."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ibjax import Solution
from ibjax.plot.style import axes_or_new, evenly, name_rows, points_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes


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
    solution, ax = solutions[order[0]], axes_or_new(ax)
    clusters = np.flatnonzero(solution.cluster_mass > 0)
    chances = np.asarray(solution.encoder)[:, clusters]
    rows = np.lexsort((-chances.max(axis=1).round(3), chances.argmax(axis=1)))
    image = ax.imshow(chances[rows], aspect="auto", cmap="Blues", vmin=0, vmax=1, interpolation="nearest")
    ax.figure.colorbar(image, ax=ax, label="P(cluster | x)")
    named = evenly(len(clusters), 20)
    ax.set_xticks(named, map(str, clusters[named]))
    name_rows(ax, solution, rows)
    ax.set(xlabel="cluster", title=f"λ = {solution.lam:.4g}, rate {solution.rate:.3g} bits")
    return ax
