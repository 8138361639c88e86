"""The curve estimated from samples."""

from typing import TYPE_CHECKING

import numpy as np

from ibjax.bottleneck.model.estimated import Estimate
from ibjax.plot._canvas import GUIDE, axes, legend

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def estimate(found: Estimate, *, ax: "Axes | None" = None, label: str = "corrected") -> "Axes":
    """The corrected curve in its interval, beside the fitted curve and that of chance, in bits.

    >>> import ibjax.plot
    >>> ibjax.plot.estimate(ibjax.estimate([[45, 5], [5, 45]], [0.5, 1])).get_ylabel()
    'relevance, bits'
    """
    if not isinstance(found, Estimate):
        raise ValueError(f"expected the result of estimate, not a {type(found).__name__}")
    ax, order = axes(ax), np.argsort(np.ravel(found.rate))
    rate, middle, low, high, fitted, chance = (
        np.ravel(part)[order]
        for part in (found.rate, found.relevance, found.low, found.high, found.fitted, found.chance)
    )
    (line,) = ax.plot(rate, middle, marker=".", label=label)
    band = {"color": line.get_color(), "alpha": 0.2, "label": f"{100 * found.level:g}% interval"}
    ax.fill_between(rate, low, high, **band)  # type: ignore[arg-type]
    ax.plot(rate, fitted, color=line.get_color(), linestyle="--", label="fitted")
    ax.plot(rate, chance, linestyle=":", label="chance", **GUIDE)
    ax.set(xlabel="rate, bits", ylabel="relevance, bits")
    legend(ax)
    return ax
