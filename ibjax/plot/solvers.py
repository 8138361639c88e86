"""How solvers approach the optimum."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ibjax import Comparison, Solution
from ibjax.plot.style import GUIDE, axes_or_new, finish, points_of, short

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def convergence(
    solution: Solution, *, ax: Axes | None = None, label: str | None = None, optimum: float | None = None
) -> Axes:
    """How far the objective is below `optimum` after each step, in bits, on logarithmic axes.

    It needs `solve(..., history=n)`; a sweep gives one line for each λ. `optimum` is by default the
    solution's own objective. To compare solvers, give them all the same one.

    >>> import ibjax
    >>> plain = ibjax.BlahutArimoto(accelerate=False)
    >>> found = ibjax.solve([[45, 5], [5, 45]], beta=2, solver=plain, history=50)
    >>> ibjax.plot.convergence(found).get_yscale()
    'log'
    """
    sweep, order = points_of(solution)
    if sweep.history is None:
        raise ValueError("the solution has no history; solve with history=n to record n steps")
    ax = axes_or_new(ax)
    for point in order:
        history = sweep.history[point, : max(sweep.steps[point], 1)]
        shortfall = (sweep.objective[point] if optimum is None else float(optimum)) - history
        name = label if len(order) == 1 else f"{label or ''} λ = {sweep.lam[point]:.4g}".strip()
        # What rounding hides is drawn at the level of rounding.
        shortfall = np.maximum(shortfall, np.finfo(history.dtype).eps)
        ax.plot(1 + np.arange(len(history)), shortfall, marker="." if len(history) == 1 else "", label=name)
    ax.set(xscale="log", yscale="log")
    target = "its last value" if optimum is None else "the optimum"
    return finish(ax, "step", f"objective below {target}, bits")


def comparison(result: Comparison, point: int = 0, *, against: str = "steps", ax: Axes | None = None) -> Axes:
    """Each solver's distance from the best known objective, in bits, against "steps" or "seconds".

    It shows the λ at index `point`. A line is the median over the starts, and its band is their range.

    >>> import ibjax
    >>> result = ibjax.compare([[45, 5], [5, 45]], beta=2, solvers=["search"], starts=2, max_steps=200)
    >>> ibjax.plot.comparison(result, against="seconds").get_xlabel()
    'seconds'
    """
    if against not in ("steps", "seconds"):
        raise ValueError(f"against must be 'steps' or 'seconds', not {against!r}")
    if not -len(result.lam) <= point < len(result.lam):
        raise ValueError(f"point must be an index into the {len(result.lam)} values of lam, not {point}")
    ax, least = axes_or_new(ax), result.target / 1000
    distances = np.maximum(result.distance[:, point], least)
    for place, (name, distance) in enumerate(zip(result.solvers, distances, strict=True)):
        end = max(result.steps[place, point].max(), 1)
        seconds = np.median(result.seconds[place, point], 0)[:end]
        spent = np.arange(1, end + 1) if against == "steps" else seconds
        median = np.median(distance, 0)[:end]
        colour = ax.plot(spent, median, label=short(name, 32), marker=".", markevery=[-1])[0].get_color()
        ax.fill_between(spent, distance.min(0)[:end], distance.max(0)[:end], color=colour, alpha=0.12, lw=0)
    ax.axhline(result.target, linestyle=":", **GUIDE)
    ax.set(xscale="log", yscale="log", title=f"λ = {result.lam[point]:.4g}")
    return finish(ax, against, "below the best known, bits", loc="lower left", fontsize="small")
