"""Pictures of curves: relevance, risk and convergence."""

from typing import Any

import numpy as np

from ibjax.bottleneck.analysis.efficiency import Efficiency
from ibjax.bottleneck.model.estimated import Estimate
from ibjax.bottleneck.model.evaluation import information
from ibjax.bottleneck.model.problem import Problem, as_problem
from ibjax.bottleneck.model.solution import Solution
from ibjax.bottleneck.model.transitions import transitions
from ibjax.comparison.result import Comparison
from ibjax.plot._canvas import GUIDE, PLAIN, Axes, axes, expect, finish, given_side, points_of, short

_MARKED_POINTS, _NAMED_POINTS = 60, 20
"""More markers would run together, and more names would overlap."""
_BOUND = "relevance = rate"


def curve(
    solutions: Solution, problem: Any = None, *, ax: Axes | None = None, label: str | None = None
) -> Axes:
    """Relevance against rate, in bits, with the bound relevance ≤ rate.

    Given `problem`, it also draws the ceiling I(X;Y|Z). A ring with a number marks each point where the
    number of clusters changes, and a cross each point that did not converge. To compare curves, call it
    again with the same `ax` and another `label`. Sweeps under `vmap` get a line each, and a ceiling each
    from a stack of tables.

    >>> import ibjax.plot
    >>> table = [[45, 5], [5, 45]]
    >>> ibjax.plot.curve(ibjax.sweep(table, beta=[1, 2, 5]), table).get_xlabel()
    'rate I(X;U), bits'
    """
    if isinstance(solutions, Estimate):
        return estimate(solutions, ax=ax, label=label or "corrected")
    if isinstance(solutions, Solution) and solutions.lam.ndim > 1:
        ax = axes(ax)
        is_stack = not isinstance(problem, Problem) and np.ndim(problem) == solutions._decoder.ndim - 1
        for index, one in enumerate(solutions):
            curve(one, problem[index] if is_stack else problem, ax=ax, label=f"{label or 'batch'} {index}")
        return ax
    sweep, order = points_of(solutions)
    ax, side = axes(ax), given_side(sweep)
    rate, relevance = sweep.rate[order], sweep.relevance[order]
    drawn = set(ax.get_legend_handles_labels()[1])

    def once(name: str) -> str | None:
        return None if name in drawn else name

    (line,) = ax.plot(rate, relevance, marker="." if len(order) <= _MARKED_POINTS else "", label=label)
    if once(_BOUND):
        ax.axline((0, 0), slope=1, linestyle=":", label=_BOUND, **GUIDE)
    if problem is not None:
        ceiling = information(as_problem(problem).table)
        ax.axhline(ceiling, linestyle="--", label=once(f"I(X;Y{side}) = {ceiling:.4g}"), **GUIDE)
        ax.update_datalim([(0, ceiling)])
    if changes := _spread(sweep.rate, sweep.relevance, transitions(sweep)):
        colour, places = line.get_color(), (sweep.rate[changes], sweep.relevance[changes])
        ax.plot(*places, "o", c=colour, fillstyle="none", ms=8, label=once("number of clusters changes"))
        for at in changes:
            count, place = str(sweep.n_active[at]), (sweep.rate[at], sweep.relevance[at])
            ax.annotate(count, place, (7, -9), textcoords="offset points", color=colour, fontsize="small")
    if (failed := ~sweep.converged[order]).any():
        ax.plot(rate[failed], relevance[failed], "x", color="red", label=once("not converged"))
    ax.autoscale_view()
    return finish(ax, f"rate I(X;U{side}), bits", f"relevance I(Y;U{side}), bits", loc="lower right")


def _spread(rate: np.ndarray, relevance: np.ndarray, places: np.ndarray) -> list[int]:
    """Those of `places` that are far enough apart for their numbers to be read."""
    points = np.column_stack([figure / max(np.nanmax(figure), 1e-12) for figure in (rate, relevance)])
    kept: list[int] = []
    for place in places:
        if not kept or np.linalg.norm(points[place] - points[kept[-1]]) > 0.06:
            kept.append(place)
    return kept


def convergence(
    solution: Solution, *, ax: Axes | None = None, label: str | None = None, optimum: float | None = None
) -> Axes:
    """How far the objective is below `optimum` after each step, in bits, on logarithmic axes.

    It needs `solve(..., history=n)`; a sweep gives one line for each λ. `optimum` is by default the
    solution's own objective. To compare solvers, give them all the same one.

    >>> import ibjax.plot
    >>> plain = ibjax.BlahutArimoto(accelerate=False)
    >>> found = ibjax.solve([[45, 5], [5, 45]], beta=2, solver=plain, history=50)
    >>> ibjax.plot.convergence(found).get_yscale()
    'log'
    """
    sweep, order = points_of(solution)
    if sweep.history is None:
        raise ValueError("the solution has no history; solve with history=n to record n steps")
    ax = axes(ax)
    for point in order:
        history = sweep.history[point, : max(sweep.steps[point], 1)]
        shortfall = (sweep.objective[point] if optimum is None else float(optimum)) - history
        name = label if len(order) == 1 else f"{label or ''} λ = {sweep.lam[point]:.4g}".strip()
        # What rounding hides is drawn at the level of rounding.
        shortfall = np.maximum(shortfall, np.finfo(history.dtype).eps)
        ax.plot(1 + np.arange(len(history)), shortfall, "." if len(history) == 1 else "-", label=name)
    ax.set(xscale="log", yscale="log")
    target = "its last value" if optimum is None else "the optimum"
    return finish(ax, "step", f"objective below {target}, bits")


def held_out(solutions: Solution, risk: Any, *, ax: Axes | None = None) -> Axes:
    """Risk on the training samples and on held-out ones against rate, in bits, with the best rate marked.

    `risk` [L] is the held-out risk of each point of the sweep, or the result of `ibjax.held_out_risk`.

    >>> import ibjax.plot
    >>> curve = ibjax.sweep([[45, 5], [5, 45]], beta=[1, 2, 5])
    >>> ibjax.plot.held_out(curve, [1.0, 0.8, 0.9]).get_ylabel()
    'risk, bits'
    """
    sweep, order = points_of(solutions)
    risk = np.atleast_1d(np.asarray(getattr(risk, "risk", risk), dtype=float))
    if risk.shape != sweep.lam.shape:
        raise ValueError(f"risk needs one value for each of the {len(sweep)} points, not shape {risk.shape}")
    ax, rate, risk = axes(ax), sweep.rate[order], risk[order]
    marker = "." if len(order) <= _MARKED_POINTS else ""
    ax.plot(rate, sweep.risk[order], marker=marker, label="training")
    ax.plot(rate, risk, marker=marker, label="held out")
    if np.isfinite(risk).any():
        best = rate[np.nanargmin(risk)]
        ax.axvline(best, linestyle="--", label=f"best rate, {best:.3g} bits", **GUIDE)
    return finish(ax, f"rate I(X;U{given_side(sweep)}), bits", "risk, bits")


def estimate(found: Estimate, *, ax: Axes | None = None, label: str = "corrected") -> Axes:
    """The corrected curve in its interval, beside the fitted curve and that of chance, in bits.

    >>> import ibjax.plot
    >>> ibjax.plot.estimate(ibjax.estimate([[45, 5], [5, 45]], [0.5, 1])).get_ylabel()
    'relevance, bits'
    """
    figures, ax = expect(found, Estimate, "estimate").to_frame().sort_values("rate"), axes(ax)
    (line,) = ax.plot(figures.rate, figures.relevance, marker=".", label=label)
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

    >>> import ibjax.plot
    >>> table = [[45, 5], [5, 45]]
    >>> curve = ibjax.sweep(table, beta=[1, 1.6, 1.7, 2, 5])
    >>> found = ibjax.efficiency(table, {"lopsided": [[1, 0], [0.5, 0.5]]}, curve=curve)
    >>> ibjax.plot.efficiency(found, curve).texts[-1].get_text()
    'lopsided'
    """
    found, ax = expect(found, Efficiency, "efficiency"), axes(ax)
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
    return finish(ax, f"rate I(X;U{side}), bits", f"relevance I(Y;U{side}), bits", loc="lower right")


def comparison(result: Comparison, point: int = 0, *, against: str = "steps", ax: Axes | None = None) -> Axes:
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
        seconds = np.median(result.seconds[place, point], 0)[:end]
        spent = np.arange(1, end + 1) if against == "steps" else seconds
        median, colour = np.median(distance, 0)[:end], f"C{place}"
        ax.plot(spent, median, color=colour, label=short(name), marker=".", markevery=[-1])
        ax.fill_between(spent, distance.min(0)[:end], distance.max(0)[:end], color=colour, alpha=0.12, lw=0)
    ax.axhline(result.target, linestyle=":", **GUIDE)
    ax.set(xscale="log", yscale="log", title=f"λ = {result.lam[point]:.4g}")
    return finish(ax, against, "below the best known, bits", loc="lower left", fontsize="small")
