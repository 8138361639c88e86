"""Pictures of solutions. Each function draws on `ax`, or on a new figure, and returns the axes.

They need matplotlib: pip install 'ibjax[plot]'.
"""

from __future__ import annotations

import re
from collections.abc import Hashable
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from ibjax import Comparison, Efficiency, Estimate, Problem, Solution, transitions
from ibjax.bottleneck.model.evaluation import information
from ibjax.bottleneck.model.problem import as_problem
from ibjax.io.limits import require
from ibjax.labelled.text import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = ["comparison", "convergence", "curve", "efficiency", "encoder", "estimate", "held_out", "splitting"]

GUIDE: dict[str, Any] = {"color": "0.55", "linewidth": 0.9, "zorder": 1}
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
"""Text properties under which a label such as "$5 to $10" is not read as mathematics."""
_MARKED_POINTS, _NAMED_POINTS = 60, 20
"""More markers would run together, and more names would overlap."""
_NOTE = {"xytext": (6, -9), "textcoords": "offset points", "size": "small", **PLAIN}
_NAMED_ROWS, _DRAWN_ROWS, _DRAWN_POINTS = 40, 2000, 100
"""About as many as a figure of the usual size has lines of text, pixels, and room for branches."""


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
        ax = _axes(ax)
        is_stack = not isinstance(problem, Problem) and np.ndim(problem) == solutions._decoder.ndim - 1
        for index, one in enumerate(solutions):
            curve(one, problem[index] if is_stack else problem, ax=ax, label=f"{label or 'batch'} {index}")
        return ax
    sweep, order = _points_of(solutions)
    ax, side = _axes(ax), _given_side(sweep)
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
        ax.plot(rate[failed], relevance[failed], "x", color="red", label=once("not converged"))
    ax.autoscale_view()
    return _finish(ax, f"rate I(X;U{side}), bits", f"relevance I(Y;U{side}), bits", loc="lower right")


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
    sweep, order = _points_of(solution)
    if sweep.history is None:
        raise ValueError("the solution has no history; solve with history=n to record n steps")
    ax = _axes(ax)
    for point in order:
        history = sweep.history[point, : max(sweep.steps[point], 1)]
        shortfall = (sweep.objective[point] if optimum is None else float(optimum)) - history
        name = label if len(order) == 1 else f"{label or ''} λ = {sweep.lam[point]:.4g}".strip()
        # What rounding hides is drawn at the level of rounding.
        shortfall = np.maximum(shortfall, np.finfo(history.dtype).eps)
        ax.plot(1 + np.arange(len(history)), shortfall, "." if len(history) == 1 else "-", label=name)
    ax.set(xscale="log", yscale="log")
    target = "its last value" if optimum is None else "the optimum"
    return _finish(ax, "step", f"objective below {target}, bits")


def held_out(solutions: Solution, risk: Any, *, ax: Axes | None = None) -> Axes:
    """Risk on the training samples and on held-out ones against rate, in bits, with the best rate marked.

    `risk` [L] is the held-out risk of each point of the sweep, or the result of `ibjax.held_out_risk`.

    >>> import ibjax.plot
    >>> curve = ibjax.sweep([[45, 5], [5, 45]], beta=[1, 2, 5])
    >>> ibjax.plot.held_out(curve, [1.0, 0.8, 0.9]).get_ylabel()
    'risk, bits'
    """
    sweep, order = _points_of(solutions)
    risk = np.atleast_1d(np.asarray(getattr(risk, "risk", risk), dtype=float))
    if risk.shape != sweep.lam.shape:
        raise ValueError(f"risk needs one value for each of the {len(sweep)} points, not shape {risk.shape}")
    ax, rate, risk = _axes(ax), sweep.rate[order], risk[order]
    marker = "." if len(order) <= _MARKED_POINTS else ""
    ax.plot(rate, sweep.risk[order], marker=marker, label="training")
    ax.plot(rate, risk, marker=marker, label="held out")
    if np.isfinite(risk).any():
        best = rate[np.nanargmin(risk)]
        ax.axvline(best, linestyle="--", label=f"best rate, {best:.3g} bits", **GUIDE)
    return _finish(ax, f"rate I(X;U{_given_side(sweep)}), bits", "risk, bits")


def estimate(found: Estimate, *, ax: Axes | None = None, label: str = "corrected") -> Axes:
    """The corrected curve in its interval, beside the fitted curve and that of chance, in bits.

    >>> import ibjax.plot
    >>> ibjax.plot.estimate(ibjax.estimate([[45, 5], [5, 45]], [0.5, 1])).get_ylabel()
    'relevance, bits'
    """
    figures, ax = _expect(found, Estimate, "estimate").to_frame().sort_values("rate"), _axes(ax)
    (line,) = ax.plot(figures.rate, figures.relevance, marker=".", label=label)
    colour, interval = line.get_color(), f"{100 * found.level:g}% interval"
    ax.fill_between(figures.rate, figures.low, figures.high, color=colour, alpha=0.2, label=interval)
    ax.plot(figures.rate, figures.fitted, color=colour, linestyle="--", label="fitted")
    ax.plot(figures.rate, figures.chance, linestyle=":", label="chance", **GUIDE)
    return _finish(ax, "rate, bits", "relevance, bits")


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
    found, ax = _expect(found, Efficiency, "efficiency"), _axes(ax)
    if curve is not None:
        sweep, order = _points_of(curve)
        ax.plot(sweep.rate[order], sweep.relevance[order], label="the curve")
    elif not ax.lines:
        optima = sorted((float(optimum.rate), float(optimum.relevance)) for optimum in found._optima)
        ax.plot(*np.transpose([(0, 0), *optima]), marker=".", label="their optima")
    rate, relevance = np.atleast_1d(found.rate, found.relevance)
    ax.plot(rate, relevance, "o", markersize=4, alpha=0.8, markeredgewidth=0, label=label)
    for at, name in enumerate(found.names if found.names and len(found.names) <= _NAMED_POINTS else ()):
        ax.annotate(_short(name), (rate[at], relevance[at]), **_NOTE)
    side = _given_side(found._optima[0])
    return _finish(ax, f"rate I(X;U{side}), bits", f"relevance I(Y;U{side}), bits", loc="lower right")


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
    ax, least = _axes(ax), result.target / 1000
    distances = np.maximum(result.distance[:, point], least)
    for place, (name, distance) in enumerate(zip(result.solvers, distances, strict=True)):
        end = max(result.steps[place, point].max(), 1)
        seconds = np.median(result.seconds[place, point], 0)[:end]
        spent = np.arange(1, end + 1) if against == "steps" else seconds
        median, colour = np.median(distance, 0)[:end], f"C{place}"
        ax.plot(spent, median, color=colour, label=_short(name), marker=".", markevery=[-1])
        ax.fill_between(spent, distance.min(0)[:end], distance.max(0)[:end], color=colour, alpha=0.12, lw=0)
    ax.axhline(result.target, linestyle=":", **GUIDE)
    ax.set(xscale="log", yscale="log", title=f"λ = {result.lam[point]:.4g}")
    return _finish(ax, against, "below the best known, bits", loc="lower left", fontsize="small")


def encoder(solution: Solution, *, ax: Axes | None = None) -> Axes:
    """P(u|x) of one solution as a heat map, with the rows grouped by their likeliest cluster.

    Empty clusters are left out, and the others keep their numbers. Of many rows, 40 are named.

    >>> import ibjax.plot
    >>> ibjax.plot.encoder(ibjax.solve([[45, 5], [5, 45]], beta=5)).get_xlabel()
    'cluster'
    """
    solutions, order = _points_of(solution)
    if len(solutions) != 1:
        raise ValueError(f"encoder draws one solution, not a sweep of {len(solutions)}; index it first")
    solution, ax = solutions[order[0]], _axes(ax)
    clusters = np.flatnonzero(solution.cluster_mass > 0)
    chances = np.asarray(solution.encoder)[:, clusters]
    rows = np.lexsort((-chances.max(axis=1).round(3), chances.argmax(axis=1)))
    image = ax.imshow(chances[rows], aspect="auto", cmap="Blues", vmin=0, vmax=1, interpolation="nearest")
    ax.figure.colorbar(image, ax=ax, label="P(cluster | x)")
    named = _evenly(len(clusters), 20)
    ax.set_xticks(named, map(str, clusters[named]))
    _name_rows(ax, solution, rows)
    ax.set(xlabel="cluster", title=f"λ = {solution.lam:.4g}, rate {solution.rate:.3g} bits")
    return ax


def splitting(solutions: Solution, *, ax: Axes | None = None) -> Axes:
    """The clusters of a sweep as a tree that branches as λ grows.

    The rows of X run down the side, similar ones together. Each cluster is drawn at the mean height of its
    members, with a width that shows its mass, and is joined to the cluster most like it at the next λ.
    The points are spaced evenly, since most splits crowd next to λ = 1.

    >>> import ibjax.plot
    >>> ibjax.plot.splitting(ibjax.sweep([[45, 5], [5, 45]], beta=[1, 2, 5])).get_xlabel()
    'λ'
    """
    solutions, order = _points_of(solutions)
    if len(order) < 2:
        raise ValueError("splitting needs a sweep of two or more points")
    ax, order = _axes(ax), order[_evenly(len(order), _DRAWN_POINTS)]
    from matplotlib.collections import LineCollection

    masses, encoders = [], []
    for point in order:
        chances, mass = np.asarray(solutions[point].encoder), solutions.cluster_mass[point]
        rows = _evenly(len(chances), _DRAWN_ROWS)
        seen = (mass > 0) & (chances[rows].sum(axis=0) > 0)
        masses.append(mass[seen])
        encoders.append(chances[rows][:, seen])
    ranked = _similar_together(encoders)
    members = [chances[ranked] / chances.sum(axis=0) for chances in encoders]
    heights = [np.arange(len(rows)) @ shares for shares in members]
    segments, widths = [], []
    for left, right in pairwise(range(len(order))):
        overlap = np.sqrt(members[left]).T @ np.sqrt(members[right])
        parents = ((parent, child) for child, parent in enumerate(overlap.argmax(axis=0)))
        for parent, child in sorted({*parents, *enumerate(overlap.argmax(axis=1))}):
            segments.append([(left, heights[left][parent]), (right, heights[right][child])])
            widths.append(0.5 + 6 * min(masses[left][parent], masses[right][child]))
    ax.add_collection(LineCollection(segments, linewidths=widths, color="C0", capstyle="round"))
    ax.autoscale_view()
    _name_rows(ax, solutions, rows[ranked])
    ax.yaxis.set(ticks_position="right", label_position="right")
    ticks = _evenly(len(order), 5)
    ax.set_xticks(ticks, [f"{lam:.4g}" for lam in solutions.lam[order[ticks]]])
    ax.set(xlabel="λ", ylim=(len(rows) - 0.5, -0.5))
    return ax


def _similar_together(encoders: list[np.ndarray]) -> np.ndarray:
    """An order of the rows in which those that share clusters along the sweep are neighbours."""
    from scipy.cluster.hierarchy import leaves_list, linkage

    _, group = np.unique(encoders[-1].argmax(axis=1), return_inverse=True)
    if not group.any():
        return np.arange(len(group))
    belongs = np.arange(group.max() + 1)[:, None] == group
    features = (belongs / belongs.sum(axis=1, keepdims=True)) @ np.hstack(encoders)
    leaves = leaves_list(linkage(features, "average", optimal_ordering=True))
    leaves = leaves if leaves[0] < leaves[-1] else leaves[::-1]
    return np.argsort(np.argsort(leaves)[group], kind="stable")


def _evenly(count: int, most: int) -> np.ndarray:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def _name_rows(ax: Axes, solution: Solution, rows: np.ndarray) -> None:
    labels, named = solution.labels, _evenly(len(rows), _NAMED_ROWS)
    texts = [_short(row if labels.x is None else labels.x[row]) for row in rows[named]]
    ax.set_yticks(named, texts, fontsize="medium" if len(named) <= 20 else "x-small", **PLAIN)
    ax.set_ylabel(_short(labels.x_names, 60) or "x", **PLAIN)


def _axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    require("plot", "drawing")
    import matplotlib.pyplot as plt

    return plt.subplots(layout="constrained")[1]


def _finish(ax: Axes, xlabel: str, ylabel: str, **options: Any) -> Axes:
    """Name the axes, and add a legend with these options."""
    ax.set(xlabel=xlabel, ylabel=ylabel)
    # Matplotlib skips a label that starts with an underscore, so the texts are set afterwards.
    hidden = [line for line in ax.lines if re.match("_(?!child|nolegend_)", str(line.get_label()))]
    if handles := [*hidden, *ax.get_legend_handles_labels()[0]]:
        texts = ax.legend(handles, ["x"] * len(handles), frameon=False, **options).get_texts()
        for text, handle in zip(texts, handles, strict=True):
            text.set(text=printable(handle.get_label()), **PLAIN)
    return ax


def _short(label: Hashable, width: int = 32) -> str:
    text = printable(label)
    return text if len(text) <= width else text[: width - 1] + "…"


def _expect(result: Any, kind: type, function: str) -> Any:
    if not isinstance(result, kind):
        raise ValueError(f"expected the result of {function}, not a {type(result).__name__}")
    return result


def _points_of(solutions: Solution) -> tuple[Any, np.ndarray]:
    """A sweep in NumPy arrays, and the order of its finite points by rising λ."""
    solutions = jax.device_get(_expect(solutions, Solution, "sweep"))
    if solutions.lam.ndim > 1:
        raise ValueError(f"expected one sweep, but lam has shape {solutions.lam.shape}; index it first")
    solutions = solutions if solutions.lam.ndim else solutions[None]
    order = np.lexsort((solutions.rate, solutions.beta))
    order = order[np.isfinite(solutions.objective[order])]
    if not len(order):
        raise ValueError("no point has a finite result, so there is nothing to draw")
    return solutions, order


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
