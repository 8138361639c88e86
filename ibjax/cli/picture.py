"""The --plot option."""

import argparse
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ibjax.cli import values
from ibjax.cli.output import note
from ibjax.io.atomic import replacing
from ibjax.io.extras import require

_SUFFIXES = (".png", ".svg", ".pdf", ".jpg", ".jpeg", ".eps")


def add_plot_option(parser: argparse._ActionsContainer, subject: str) -> None:
    parser.add_argument(
        "--plot", type=_picture_file, metavar="FILE", help=f"draw {subject}: .png, .svg or .pdf"
    )


def _picture_file(text: str) -> Path:
    path = values.output_file(text)
    if path.suffix.lower() not in _SUFFIXES:
        raise argparse.ArgumentTypeError(f"the name must end in one of {' '.join(_SUFFIXES)}")
    require("plot", "--plot")
    return path


def draw(path: Path, *panels: Callable[[Any], object]) -> None:
    """Write a picture of panels side by side. Each is a function that draws on the axes it is given."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.4 * len(panels), 4.8), dpi=150, layout="constrained")
    for ax, panel in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
        panel(ax)
    with warnings.catch_warnings(record=True) as caught, replacing(path) as stream:
        warnings.simplefilter("always")
        figure.savefig(stream, format=path.suffix[1:].lower())
    # A font that lacks a script gives one warning for each letter.
    if caught:
        note(f"while drawing: {caught[0].message}")
