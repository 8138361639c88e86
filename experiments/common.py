"""What every experiment shares: its options, its tables and its figures."""

import argparse
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def parser(
    description: str | None, data: Literal["required", "optional"] | None = None
) -> argparse.ArgumentParser:
    """A parser with `--quick`, `--seed`, `--out` and, if asked for, `--data`."""
    options = argparse.ArgumentParser(description=description)
    options.add_argument("--quick", action="store_true", help="a small run, to check that everything works")
    options.add_argument("--seed", type=int, default=0, metavar="N", help="(default: 0)")
    options.add_argument(
        "--out", type=Path, metavar="FOLDER", help="where to save figures (default: nowhere)"
    )
    if data:
        options.add_argument(
            "--data",
            type=_folder,
            required=data == "required",
            metavar="FOLDER",
            help="the public data",
        )
    return options


def _folder(text: str) -> Path:
    if not Path(text).is_dir():
        raise argparse.ArgumentTypeError(f"{text} is not a folder")
    return Path(text)


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]], title: str = "") -> None:
    """Print a Markdown table. Floats get four digits; format a cell yourself for anything else."""
    if title:
        print(f"{title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(f'{cell:.4g}' if isinstance(cell, float) else str(cell) for cell in row)} |")
    print(flush=True)


def new_figure(columns: int = 1, rows: int = 1) -> tuple["Figure", list[Any]]:
    """A figure of a size that suits the docs, and its axes in reading order. It needs no display."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(0.6 + 4.2 * columns, 3.5 * rows), layout="constrained")
    return figure, list(figure.subplots(rows, columns, squeeze=False).flat)


def save_figure(figure: "Figure", folder: Path | None, name: str) -> None:
    """Write `folder/name.png`, unless no folder was asked for."""
    if folder is not None:
        folder.mkdir(parents=True, exist_ok=True)
        figure.savefig(folder / f"{name}.png", dpi=90)


def plot_band(ax: Any, x: Any, repeats: Any, **style: Any) -> np.ndarray:
    """Draw the mean of `repeats` [repeats, len(x)] with a band of one standard deviation, and return it."""
    mean, spread = np.mean(repeats, 0), np.std(repeats, 0)
    (line,) = ax.plot(x, mean, **style)
    ax.fill_between(x, mean - spread, mean + spread, color=line.get_color(), alpha=0.2, linewidth=0)
    return mean
