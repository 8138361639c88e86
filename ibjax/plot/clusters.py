"""The clusters of one solution."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ibjax import Solution
from ibjax.bottleneck.model.clusters import NamedClusters
from ibjax.plot.style import GUIDE, MOST_ROWS, axes_or_new, evenly, name_rows, points_of, short

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_NAMED_CLUSTERS, _NAMED_CONTEXTS = 12, 4
"""About as many numbers as fit under the map, and as many predictions as fit on a line."""
_KEY_INCHES = 0.5
_BLANK = -1
"""The row of a cluster that is no input's likeliest, which makes room for its note."""


def encoder(solution: Solution, *, ax: Axes | None = None) -> Axes:
    """P(u|x) of one solution as a heat map, with each cluster's mass and prediction beside its members.

    Rows are grouped by their likeliest cluster. Empty inputs and clusters are left out. A new figure grows
    with the rows; past 200, each cluster's heaviest are drawn. On an `ax` of your own, as many are named as
    fit, and `layout="constrained"` makes room. With side information, the first four predictions are given.

    >>> import ibjax
    >>> ibjax.plot.encoder(ibjax.solve([[45, 5], [5, 45]], beta=5)).get_xlabel()
    'cluster'
    """
    solutions, order = points_of(solution)
    if len(solutions) != 1:
        raise ValueError(f"encoder draws one solution, not a sweep of {len(solutions)}; index it first")
    solution, ax = solutions[order[0]], axes_or_new(ax)
    named = NamedClusters.of(solution)
    clusters = named.live[:MOST_ROWS]
    groups = _heaviest_members(named, clusters)
    rows, ends = np.concatenate(groups), np.cumsum([len(group) for group in groups])

    chances = np.where(rows[:, None] == _BLANK, np.nan, named.encoder[rows][:, clusters])
    image = ax.imshow(chances, aspect="auto", cmap="Blues", vmin=0, vmax=1, interpolation="nearest")
    ax.hlines(ends[:-1] - 0.5, -0.5, len(clusters) - 0.5, colors=GUIDE["color"], linewidth=0.5)
    ticks = evenly(len(clusters), _NAMED_CLUSTERS)
    ax.set_xticks(ticks, [str(clusters[tick]) for tick in ticks])
    ax.set(xlabel="cluster", title=f"λ = {solution.lam:.4g}, rate {solution.rate:.3g} bits")

    names = ["" if row == _BLANK else short(named.x[row]) for row in rows]
    n_drawn, n_rows = np.count_nonzero(rows != _BLANK), np.count_nonzero(named.row_mass)
    title = (short(named.labels.x_names) or "x") + f", {n_drawn} of {n_rows:,}" * bool(n_drawn < n_rows)
    middles = (ends + np.append(0, ends[:-1]) - 1) / 2
    notes = {middle: _note(named, cluster) for middle, cluster in zip(middles, clusters, strict=True)}
    name_rows(ax, names, title, notes)
    # In proportion to the map, the key would grow with the rows.
    share = _KEY_INCHES * ax.figure.dpi / ax.bbox.height
    pad = share * (0.2 if ax.figure.get_layout_engine() else 1)
    key: dict = {"location": "bottom", "fraction": share, "pad": pad, "aspect": 14, "shrink": 0.6}
    ax.figure.colorbar(image, ax=ax, label="P(cluster | x)", **key)
    return ax


def _heaviest_members(named: NamedClusters, clusters: list[int]) -> list[np.ndarray]:
    """As many of each cluster as keep the rows within their limit, with the surest first."""
    groups = [named.members(cluster)[0] for cluster in clusters]
    sizes = np.clip([len(group) for group in groups], 1, np.arange(1, MOST_ROWS + 1)[:, None])
    most = np.count_nonzero(sizes.sum(1) <= MOST_ROWS)
    return [
        own[np.argsort(-named.encoder[own[:most], cluster].round(2), kind="stable")]
        if len(own)
        else np.array([_BLANK])
        for own, cluster in zip(groups, clusters, strict=True)
    ]


def _note(named: NamedClusters, cluster: int) -> str:
    predictions = [
        f"{short(context, 24) + ': ' if context else ''}{short(label, 32)} ({chance:.0%})"
        for context, label, chance in named.predictions(cluster)
    ]
    shown = ", ".join(predictions[:_NAMED_CONTEXTS]) + ", …" * (len(predictions) > _NAMED_CONTEXTS)
    return f"cluster {cluster} ({named.mass[cluster]:.1%}) predicts {shown}"
