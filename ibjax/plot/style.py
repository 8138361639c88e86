"""What all the pictures share: their axes, legends and text, and the checks of what they draw."""

from __future__ import annotations

import re
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from ibjax import Solution
from ibjax.io.limits import require
from ibjax.labelled.text import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

GUIDE: dict[str, Any] = {"color": "0.55", "linewidth": 0.9, "zorder": 1}
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
"""Text properties under which a label such as "$5 to $10" is not read as mathematics."""
_NAMED_ROWS = 40
"""About as many as a figure of the usual size has lines of text."""


def axes_or_new(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    require("plot", "drawing")
    import matplotlib.pyplot as plt

    return plt.subplots(layout="constrained")[1]


def finish(ax: Axes, xlabel: str, ylabel: str, **options: Any) -> Axes:
    """Name the axes, and add a legend with these options."""
    ax.set(xlabel=xlabel, ylabel=ylabel)
    # Matplotlib skips a label that starts with an underscore, so the texts are set afterwards.
    hidden = [line for line in ax.lines if re.match("_(?!child|nolegend_)", str(line.get_label()))]
    if handles := [*hidden, *ax.get_legend_handles_labels()[0]]:
        texts = ax.legend(handles, ["x"] * len(handles), frameon=False, **options).get_texts()
        for text, handle in zip(texts, handles, strict=True):
            text.set(text=printable(handle.get_label()), **PLAIN)
    return ax


def name_rows(ax: Axes, solution: Solution, rows: np.ndarray) -> None:
    labels, named = solution.labels, evenly(len(rows), _NAMED_ROWS)
    texts = [short(row if labels.x is None else labels.x[row]) for row in rows[named]]
    ax.set_yticks(named, texts, fontsize="medium" if len(named) <= 20 else "x-small", **PLAIN)
    ax.set_ylabel(short(labels.x_names, 60) or "x", **PLAIN)


def short(label: Hashable, width: int = 32) -> str:
    text = printable(label)
    return text if len(text) <= width else text[: width - 1] + "…"


def evenly(count: int, most: int) -> np.ndarray:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def expect(result: Any, kind: type, function: str) -> Any:
    if not isinstance(result, kind):
        raise ValueError(f"expected the result of {function}, not a {type(result).__name__}")
    return result


def points_of(solutions: Solution) -> tuple[Any, np.ndarray]:
    """A sweep in NumPy arrays, and the order of its finite points by rising λ."""
    solutions = jax.device_get(expect(solutions, Solution, "sweep"))
    if solutions.lam.ndim > 1:
        raise ValueError(f"expected one sweep, but lam has shape {solutions.lam.shape}; index it first")
    solutions = solutions if solutions.lam.ndim else solutions[None]
    order = np.lexsort((solutions.rate, solutions.beta))
    order = order[np.isfinite(solutions.objective[order])]
    if not len(order):
        raise ValueError("no point has a finite result, so there is nothing to draw")
    return solutions, order
