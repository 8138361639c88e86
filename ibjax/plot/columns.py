"""How a distributed bottleneck shares its bits among the columns."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ibjax import DistributedSolution
from ibjax.numerics.checks import expect
from ibjax.plot.style import GUIDE, PLAIN, axes_or_new, finish, short

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def allocation(path: DistributedSolution, *, ax: Axes | None = None) -> Axes:
    """Each column's rate against the total, in bits, below a strip with the fitted and held-out relevance.

    >>> import ibjax.plot
    >>> path = ibjax.distributed_bottleneck([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 0, 1], beta=[1, 9])
    >>> ibjax.plot.allocation(path).get_xlabel()
    'total rate, bits'
    """
    path = expect(path, DistributedSolution, "distributed_bottleneck")
    order = np.argsort(path.beta, None)
    ax, rates = axes_or_new(ax), np.atleast_2d(path.rates)[order]
    total, strip = rates.sum(1), axes_or_new(ax.inset_axes((0, 0.7, 1, 0.3), sharex=ax))
    # A name stands where its line ends, or as near above as the last name allows.
    used, height = np.flatnonzero(rates.any(0)), -np.inf
    spacing = rates.max() / max(len(used), 16)
    for at in used[np.argsort(rates[-1, used])]:
        (line,) = ax.plot(total, rates[:, at], marker=".")
        height, leader = max(rates[-1, at], height + spacing), {"arrowstyle": "-", "color": line.get_color()}
        end, place = (total[-1], rates[-1, at]), (1.08 * total.max(), height)
        name = short(path.columns[at], 28)
        ax.annotate(
            name,
            end,
            place,
            va="center",
            size="small",
            arrowprops=leader | {"lw": 0.5, "relpos": (0, 0.5)},
            **PLAIN,
        )
    top = max(height, rates.max(), 0.01)
    ax.set_yticks([tick for tick in ax.get_yticks() if 0 <= tick <= 1.05 * top])
    ax.set_ylim(-0.03 * top, 1.6 * top)
    strip.plot(total, np.ravel(path.relevance)[order], marker=".", label="fitted")
    if path.held_out_relevance is not None:
        strip.plot(total, np.ravel(path.held_out_relevance)[order], marker=".", label="held out")
    for own in (strip, ax) if path.best_index is not None else ():
        own.axvline(path.best.rate, linestyle=":", label="best" if own is strip else None, **GUIDE)
    strip.tick_params(labelbottom=False)
    finish(strip, "", "relevance, bits", loc="upper left", bbox_to_anchor=(1, 1), fontsize="small")
    ax.set_ylabel("column's rate, bits", y=0.33)
    ax.set_xlabel("total rate, bits")
    return ax
