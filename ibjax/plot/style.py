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
from ibjax.numerics.checks import expect

if TYPE_CHECKING:
    from matplotlib.axes import Axes

GUIDE: dict[str, Any] = {"color": "0.55", "linewidth": 0.9, "zorder": 1}
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
"""Text properties under which a label such as "$5 to $10" is not read as mathematics."""
COLOURS = ("#0072B2", "#E69F00", "#000000", "#009E73", "#D55E00", "#56B4E9", "#CC79A7")
"""Okabe and Ito's, which colour-blind readers can tell apart; dark and light by turns."""
DASHES = ("-", "--", "-.", (0, (1, 1)), (0, (7, 2)), (0, (4, 1, 1, 1, 1, 1)), (0, (2, 3)))
"""They tell lines apart in grey print."""
RESIZABLE = "ibjax"
"""The `gid` of a figure that ibjax made, and so may resize."""
MOST_ROWS = 200
"""Their names fill three printed pages."""
_ROW_POINTS, _LINE_SPACING, _FONT_POINTS = 12, 1.2, (5, 10)
"""A row's height in a figure that grows; and the least and the greatest type of its name."""
_MARGIN_INCHES, _PICTURE_INCHES = 1.6, 3.6
"""The height of what stands above and below the rows, and the width left between their names and notes."""


def axes_or_new(ax: Axes | None) -> Axes:
    """Axes that are empty get the colours and dashes above, unless the user has set a style."""
    require("plot", "drawing")
    from matplotlib import rcParams, rcParamsDefault

    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(layout="constrained")[1]
        ax.figure.set_gid(RESIZABLE)
    if not ax.has_data() and rcParams["axes.prop_cycle"] == rcParamsDefault["axes.prop_cycle"]:
        ax.set_prop_cycle(color=COLOURS, linestyle=DASHES)
    return ax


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


def name_rows(ax: Axes, names: list[str], title: str, notes: dict[float, str] | None = None) -> None:
    """Name the rows 0, 1, … down the y axis, and write `notes` at their heights on the right.

    A figure of our own grows to hold them. On any other the type shrinks, and then some are left out.
    """
    from matplotlib.textpath import TextToPath

    figure: Any = ax.figure
    notes, inches = notes or {}, ax.bbox.height / figure.dpi
    if is_ours := figure.get_gid() == RESIZABLE:
        inches = max(min(len(names), MOST_ROWS) * _ROW_POINTS / 72, 2.4)
    pitch = 72 * inches / len(names)
    size = float(np.clip(pitch / _LINE_SPACING - 2, *_FONT_POINTS))
    stride = int(np.ceil(size * _LINE_SPACING / pitch))
    ax.set_yticks(range(0, len(names), stride), names[::stride], fontsize=size, **PLAIN)
    ax.set_ylabel(title, **PLAIN)
    ax.set_ylim(len(names) - 0.5, -0.5)
    last, beside = -np.inf, {"xycoords": ("axes fraction", "data"), "textcoords": "offset points"}
    for height, note in notes.items():
        if height - last >= stride:
            ax.annotate(note, (1, last := height), (5, 0), va="center", size=size, **beside, **PLAIN)  # type: ignore[arg-type]
    if is_ours:
        font, measure = (
            ax.get_yticklabels()[0].get_fontproperties(),
            TextToPath().get_text_width_height_descent,
        )
        points = sum(
            max(measure(text, font, False)[0] for text in ("x", *own))
            for own in (names[::stride], notes.values())
        )
        figure.set_size_inches(max(_PICTURE_INCHES + points / 72, 6.4), inches + _MARGIN_INCHES)


def short(label: Hashable, width: int = 80) -> str:
    """A label on one line. A long one loses its middle, since labels often differ at their ends."""
    text = printable(label)
    return text if len(text) <= width else text[: width // 2] + "…" + text[1 - width // 2 :]


def evenly(count: int, most: int) -> np.ndarray:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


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
