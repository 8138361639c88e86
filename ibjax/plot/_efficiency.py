"""Encoders under the curve."""

from typing import TYPE_CHECKING

import numpy as np

from ibjax.bottleneck.analysis.efficiency import Efficiency
from ibjax.bottleneck.model.solution import Solution
from ibjax.plot._canvas import PLAIN, axes, given_side, legend, points_of, short

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_NAMED_POINTS = 20


def efficiency(
    found: Efficiency, curve: Solution | None = None, *, ax: "Axes | None" = None, label: str | None = None
) -> "Axes":
    """Each encoder of `ibjax.efficiency` as a point of relevance against rate, in bits, under `curve`.

    Up to 20 encoders are named. To add a group in another colour, call it again with the same `ax`, another
    `label` and no curve. On empty axes with no curve, the line joins the encoders' own optima.

    >>> import ibjax.plot
    >>> table = [[45, 5], [5, 45]]
    >>> curve = ibjax.sweep(table, beta=[1, 1.6, 1.7, 2, 5])
    >>> found = ibjax.efficiency(table, {"lopsided": [[1, 0], [0.5, 0.5]]}, curve=curve)
    >>> ibjax.plot.efficiency(found, curve).texts[-1].get_text()
    'lopsided'
    """
    if not isinstance(found, Efficiency):
        raise ValueError(f"expected the result of efficiency, not a {type(found).__name__}")
    ax = axes(ax)
    if curve is not None:
        sweep, order = points_of(curve)
        ax.plot(sweep.rate[order], sweep.relevance[order], label="the curve")
    elif not ax.lines:
        optima = sorted((float(optimum.rate), float(optimum.relevance)) for optimum in found._optima)
        ax.plot(*np.transpose([(0, 0), *optima]), marker=".", label="their optima")
    rate, relevance = np.atleast_1d(found.rate, found.relevance)
    ax.plot(rate, relevance, "o", markersize=4, alpha=0.8, markeredgewidth=0, label=label)
    if found.names and len(found.names) <= _NAMED_POINTS:
        for name, *place in zip(found.names, rate, relevance, strict=True):
            ax.annotate(short(name), tuple(place), (4, -9), textcoords="offset points", size="small", **PLAIN)
    side = given_side(found._optima[0])
    ax.set(xlabel=f"rate I(X;U{side}), bits", ylabel=f"relevance I(Y;U{side}), bits")
    legend(ax, loc="lower right")
    return ax
