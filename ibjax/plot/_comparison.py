"""The picture of a comparison of solvers."""

from typing import TYPE_CHECKING

import numpy as np

from ibjax.comparison.result import Comparison
from ibjax.plot._canvas import GUIDE, axes, legend, short

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def comparison(
    result: Comparison, point: int = 0, *, against: str = "steps", ax: "Axes | None" = None
) -> "Axes":
    """Each solver's distance from the best known objective, in bits, against "steps" or "seconds".

    It shows the λ at index `point`. A line is the median over the starts, and its band is their range.

    >>> import ibjax.plot
    >>> result = ibjax.compare([[45, 5], [5, 45]], beta=2, solvers=["search"], starts=2, max_steps=200)
    >>> ibjax.plot.comparison(result, against="seconds").get_xlabel()
    'seconds'
    """
    if against not in ("steps", "seconds"):
        raise ValueError(f"against must be 'steps' or 'seconds', not {against!r}")
    if not -len(result.lam) <= point < len(result.lam):
        raise ValueError(f"point must be an index into the {len(result.lam)} values of lam, not {point}")
    ax, least = axes(ax), result.target / 1000
    distances = np.maximum(result.distance[:, point], least)
    for place, (name, distance) in enumerate(zip(result.solvers, distances, strict=True)):
        end = max(result.steps[place, point].max(), 1)
        spent = (
            np.arange(1, end + 1) if against == "steps" else np.median(result.seconds[place, point], 0)[:end]
        )
        median, colour = np.median(distance, 0)[:end], f"C{place}"
        ax.plot(spent, median, color=colour, label=short(name), marker=".", markevery=[-1])
        ax.fill_between(spent, distance.min(0)[:end], distance.max(0)[:end], color=colour, alpha=0.12, lw=0)
    ax.axhline(result.target, linestyle=":", **GUIDE)
    ax.set(xscale="log", yscale="log", xlabel=against, ylabel="below the best known, bits")
    ax.set_title(f"λ = {result.lam[point]:.4g}")
    legend(ax, loc="lower left", fontsize="small")
    return ax
