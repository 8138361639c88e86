"""What the pictures share."""

import re
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any, TypeVar

import jax
import numpy as np

from ibjax.bottleneck.model.solution import Solution
from ibjax.io.labels import printable
from ibjax.io.limits import require

if TYPE_CHECKING:
    from matplotlib.axes import Axes
else:
    Axes = TypeVar("Axes")

GUIDE: dict[str, Any] = {"color": "0.55", "linewidth": 0.9, "zorder": 1}
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
"""Text properties under which a label such as "$5 to $10" is not read as mathematics."""


def axes(ax: Axes | None) -> Axes:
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


def short(label: Hashable, width: int = 32) -> str:
    text = printable(label)
    return text if len(text) <= width else text[: width - 1] + "…"


def expect(result: Any, kind: type, function: str) -> Any:
    if not isinstance(result, kind):
        raise ValueError(f"expected the result of {function}, not a {type(result).__name__}")
    return result


def points_of(solutions: Solution) -> tuple[Any, np.ndarray]:
    """A sweep in NumPy arrays, and the order of its finite points by rising λ."""
    solutions = jax.device_get(expect(solutions, Solution, "sweep"))
    if solutions.lam.ndim > 1:
        raise ValueError(f"expected one sweep, but lam has shape {solutions.lam.shape}; index it first")
    if not solutions.lam.ndim:
        solutions = solutions[None]
    order = np.lexsort((solutions.rate, solutions.beta))
    order = order[np.isfinite(solutions.objective[order])]
    if not len(order):
        raise ValueError("no point has a finite result, so there is nothing to draw")
    return solutions, order


def given_side(solution: Solution) -> str:
    """What stands after the variables of an information measure: "|Z" with side information."""
    return "|Z" if solution._decoder.ndim - solution.lam.ndim == 3 else ""
