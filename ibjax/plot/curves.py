"""Relevance and risk against rate."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ibjax import Efficiency, Estimate, Problem, Solution, transitions
from ibjax.bottleneck.model.evaluation import information
from ibjax.bottleneck.model.problem import as_problem
from ibjax.numerics.checks import expect
from ibjax.plot.style import GUIDE, PLAIN, axes_or_new, finish, points_of, short

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MARKED_POINTS, _NAMED_POINTS = 60, 20
"""More markers would run together, and more names would overlap."""
_MARKERS = "o^sDv"
"""They tell groups of encoders apart in grey print."""
_NOTE = {"xytext": (6, -9), "textcoords": "offset points", "size": "small", **PLAIN}


def curve(
    solutions: Solution, problem: Any = None, *, ax: Axes | None = None, label: str | None = None
) -> Axes:
    """Relevance against rate, in bits, with the bound relevance ≤ rate.

    Given `problem`, it also draws the ceiling I(X;Y|Z). A ring gives the new number of clusters where it
    changes, unless rings would crowd, and a cross marks a point that did not converge. To compare curves,
    call it again with the same `ax` and another `label`. Sweeps under `vmap` get a line each, and a ceiling
    each from a stack of tables.

    >>> import ibjax
    >>> table = [[45, 5], [5, 45]]
    >>> ibjax.plot.curve(ibjax.sweep(table, beta=[1, 2, 5]), table).get_xlabel()
    'rate I(X;U), bits'
    """
    if isinstance(solutions, Estimate):
        return estimate(solutions, ax=ax, label=label or "corrected")
    if isinstance(solutions, Solution) and solutions.lam.ndim > 1:
        ax = axes_or_new(ax)
        is_stack = not isinstance(problem, Problem) and np.ndim(problem) == solutions._decoder.ndim - 1
        for index, one in enumerate(solutions):
            curve(one, problem[index] if is_stack else problem, ax=ax, label=f"{label or 'batch'} {index}")
        return ax
    sweep, order = points_of(solutions)
    ax, side = axes_or_new(ax), _given_side(sweep)
    rate, relevance = sweep.rate[order], sweep.relevance[order]
    drawn = set(ax.get_legend_handles_labels()[1])

    def once(name: str) -> str | None:
        return None if name in drawn else name

    (line,) = ax.plot(rate, relevance, marker="." if len(order) <= _MARKED_POINTS else "", label=label)
    if bound := once("relevance = rate"):
        ax.axline((0, 0), slope=1, linestyle=":", label=bound, **GUIDE)
    if problem is not None:
        ceiling = information(as_problem(problem).table)
        ax.axhline(ceiling, linestyle="--", label=once(f"I(X;Y{side}) = {ceiling:.4g}"), **GUIDE)
        ax.update_datalim([(0, ceiling)])
    if changes := _spread(sweep.rate, sweep.relevance, transitions(sweep)):
        colour, places = line.get_color(), (sweep.rate[changes], sweep.relevance[changes])
        ax.plot(*places, "o", c=colour, fillstyle="none", ms=8, label=once("number of clusters changes"))
        for at in changes:
            ax.annotate(str(sweep.n_active[at]), (sweep.rate[at], sweep.relevance[at]), color=colour, **_NOTE)
    if (failed := ~sweep.converged[order]).any():
        ax.plot(rate[failed], relevance[failed], "x", color="black", ms=9, label=once("not converged"))
    ax.autoscale_view()
    return finish(ax, f"rate I(X;U{side}), bits", f"relevance I(Y;U{side}), bits", loc="lower right")


def held_out(solutions: Solution, risk: Any, *, ax: Axes | None = None) -> Axes:
    """Risk on the training samples and on held-out ones against rate, in bits, with the best rate marked.

    `risk` [L] is the held-out risk of each point of the sweep, or the result of `ibjax.held_out_risk`.

    >>> import ibjax
    >>> curve = ibjax.sweep([[45, 5], [5, 45]], beta=[1, 2, 5])
    >>> ibjax.plot.held_out(curve, [1.0, 0.8, 0.9]).get_ylabel()
    'risk, bits'
    """
    sweep, order = points_of(solutions)
    risk = np.atleast_1d(np.asarray(getattr(risk, "risk", risk), dtype=float))
    if risk.shape != sweep.lam.shape:
        raise ValueError(f"risk needs one value for each of the {len(sweep)} points, not shape {risk.shape}")
    ax, rate, risk = axes_or_new(ax), sweep.rate[order], risk[order]
    marker = "." if len(order) <= _MARKED_POINTS else ""
    ax.plot(rate, sweep.risk[order], marker=marker, label="training")
    ax.plot(rate, risk, marker=marker, label="held out")
    if np.isfinite(risk).any():
        best = rate[np.nanargmin(risk)]
        ax.axvline(best, linestyle="--", label=f"best rate, {best:.3g} bits", **GUIDE)
    return finish(ax, f"rate I(X;U{_given_side(sweep)}), bits", "risk, bits")


def estimate(found: Estimate, *, ax: Axes | None = None, label: str = "corrected") -> Axes:
    """The corrected curve in its interval, beside the fitted curve and that of chance, in bits.

    >>> import ibjax
    >>> ibjax.plot.estimate(ibjax.estimate([[45, 5], [5, 45]], [0.5, 1])).get_ylabel()
    'relevance, bits'
    """
    figures, ax = expect(found, Estimate, "estimate").to_frame().sort_values("rate"), axes_or_new(ax)
    (line,) = ax.plot(figures.rate, figures.relevance, ".-", label=label)
    colour, interval = line.get_color(), f"{100 * found.level:g}% interval"
    ax.fill_between(figures.rate, figures.low, figures.high, color=colour, alpha=0.2, label=interval)
    ax.plot(figures.rate, figures.fitted, color=colour, linestyle="--", label="fitted")
    ax.plot(figures.rate, figures.chance, linestyle=":", label="chance", **GUIDE)
    return finish(ax, "rate, bits", "relevance, bits")


def efficiency(
    found: Efficiency, curve: Solution | None = None, *, ax: Axes | None = None, label: str | None = None
) -> Axes:
    """Each encoder of `ibjax.efficiency` as a point of relevance against rate, in bits, under `curve`.

    Up to 20 encoders are named. To add a group in another colour, call it again with the same `ax`, another
    `label` and no curve. On empty axes with no curve, the line joins the encoders' own optima.

    >>> import ibjax
    >>> table = [[45, 5], [5, 45]]
    >>> curve = ibjax.sweep(table, beta=[1, 1.6, 1.7, 2, 5])
    >>> found = ibjax.efficiency(table, {"lopsided": [[1, 0], [0.5, 0.5]]}, curve=curve)
    >>> ibjax.plot.efficiency(found, curve).texts[-1].get_text()
    'lopsided'
    """
    found, ax = expect(found, Efficiency, "efficiency"), axes_or_new(ax)
    if curve is not None:
        sweep, order = points_of(curve)
        ax.plot(sweep.rate[order], sweep.relevance[order], label="the curve")
    elif not ax.lines:
        optima = sorted((float(optimum.rate), float(optimum.relevance)) for optimum in found._optima)
        ax.plot(*np.transpose([(0, 0), *optima]), marker=".", label="their optima")
    rate, relevance = np.atleast_1d(found.rate, found.relevance)
    marker = _MARKERS[sum(line.get_linestyle() == "None" for line in ax.lines) % len(_MARKERS)]
    ax.plot(rate, relevance, marker, markersize=5, alpha=0.8, markeredgewidth=0, label=label)
    for at, name in enumerate(found.names if found.names and len(found.names) <= _NAMED_POINTS else ()):
        ax.annotate(short(name, 32), (rate[at], relevance[at]), **_NOTE)
    side = _given_side(found._optima[0])
    return finish(ax, f"rate I(X;U{side}), bits", f"relevance I(Y;U{side}), bits", loc="lower right")


def _given_side(solution: Solution) -> str:
    """What stands after the variables of an information measure: "|Z" with side information."""
    return "|Z" if solution._decoder.ndim - solution.lam.ndim == 3 else ""


def _spread(rate: np.ndarray, relevance: np.ndarray, places: np.ndarray) -> list[int]:
    """Those of `places` that are far enough apart for their numbers to be read."""
    points = np.column_stack([figure / max(np.nanmax(figure), 1e-12) for figure in (rate, relevance)])
    kept: list[int] = []
    for place in places:
        if not kept or np.linalg.norm(points[place] - points[kept[-1]]) > 0.06:
            kept.append(place)
    return kept
