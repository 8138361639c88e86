"""The --plot option."""

import argparse
import re
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ibjax.cli import values
from ibjax.cli.output import note
from ibjax.io.atomic import FileKind, replacing
from ibjax.io.extras import require

# How a file of each format begins.
_STARTS = {
    ".png": rb"\x89PNG",
    ".svg": rb"(?s)\W*(<[?!].*)?<svg\b",
    ".pdf": rb"%PDF",
    ".jpg": rb"\xff\xd8\xff",
    ".jpeg": rb"\xff\xd8\xff",
    ".eps": rb"%!PS",
}


def add_plot_option(parser: argparse._ActionsContainer, subject: str) -> None:
    parser.add_argument(
        "--plot", type=_picture_file, metavar="FILE", help=f"draw {subject}: .png, .svg or .pdf"
    )


def _picture_file(text: str) -> Path:
    if Path(text).suffix.lower() not in _STARTS:
        raise argparse.ArgumentTypeError(f"the name must end in one of {' '.join(_STARTS)}")
    require("plot", "--plot")
    return values.output_file(text, _kind(Path(text)))


def _kind(path: Path) -> FileKind:
    suffix = path.suffix.lower()
    return FileKind(f"a {suffix} picture", lambda stream: bool(re.match(_STARTS[suffix], stream.read(4096))))


def draw(path: Path, *panels: Callable[[Any], object]) -> None:
    """Write a picture of panels side by side. Each is a function that draws on the axes it is given."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.4 * len(panels), 4.8), dpi=150, layout="constrained")
    for ax, panel in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
        panel(ax)
    with warnings.catch_warnings(record=True) as caught, replacing(path, _kind(path)) as stream:
        warnings.simplefilter("always")
        figure.savefig(stream, format=path.suffix[1:].lower())
    # A font that lacks a script gives one warning for each letter.
    if caught:
        note(f"while drawing: {caught[0].message}")
