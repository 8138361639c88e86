"""Pictures of a solution's figures."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ibjax.bottleneck.model.estimated import Estimate
from ibjax.bottleneck.model.evaluation import information
from ibjax.bottleneck.model.problem import Problem, as_problem
from ibjax.bottleneck.model.solution import Solution
from ibjax.bottleneck.model.transitions import transitions
from ibjax.plot._canvas import GUIDE, axes, given_side, legend, points_of
from ibjax.plot._estimate import estimate

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MARKED_POINTS = 60
_BOUND = "relevance = rate"


def curve(
    solutions: Solution, problem: Any = None, *, ax: "Axes | None" = None, label: str | None = None
) -> "Axes":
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
        ax, is_stack = (
            axes(ax),
            (0 if isinstance(problem, Problem) else np.ndim(problem)) == solutions._decoder.ndim - 1,
        )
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
        name, colour = once("number of clusters changes"), line.get_color()
        ax.plot(
            sweep.rate[changes], sweep.relevance[changes], "o", c=colour, fillstyle="none", ms=8, label=name
        )
        for at in changes:
            count, place = str(sweep.n_active[at]), (sweep.rate[at], sweep.relevance[at])
            ax.annotate(count, place, (7, -9), textcoords="offset points", color=colour, fontsize="small")
    if (failed := ~sweep.converged[order]).any():
        ax.plot(rate[failed], relevance[failed], "x", color="red", label=once("not converged"))
    ax.autoscale_view()
    ax.set(xlabel=f"rate I(X;U{side}), bits", ylabel=f"relevance I(Y;U{side}), bits")
    legend(ax, loc="lower right")
    return ax


def _spread(rate: np.ndarray, relevance: np.ndarray, places: np.ndarray) -> list[int]:
    """Those of `places` that are far enough apart for their numbers to be read."""
    points = np.column_stack([figure / max(np.nanmax(figure), 1e-12) for figure in (rate, relevance)])
    kept: list[int] = []
    for place in places:
        if not kept or np.linalg.norm(points[place] - points[kept[-1]]) > 0.06:
            kept.append(place)
    return kept


def convergence(
    solution: Solution, *, ax: "Axes | None" = None, label: str | None = None, optimum: float | None = None
) -> "Axes":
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
        floor = np.finfo(history.dtype).eps
        ax.plot(
            1 + np.arange(len(history)),
            np.maximum(shortfall, floor),
            "." if len(history) == 1 else "-",
            label=name,
        )
    ax.set(xlabel="step", xscale="log", yscale="log")
    ax.set_ylabel(f"objective below {'its last value' if optimum is None else 'the optimum'}, bits")
    legend(ax)
    return ax


def held_out(solutions: Solution, risk: Any, *, ax: "Axes | None" = None) -> "Axes":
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
    ax.set(xlabel=f"rate I(X;U{given_side(sweep)}), bits", ylabel="risk, bits")
    legend(ax)
    return ax
