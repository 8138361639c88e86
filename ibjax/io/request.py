"""What is asked of a file. It needs no pandas, so that a command that reads none starts sooner."""

from collections.abc import Callable
from dataclasses import dataclass

Note = Callable[[str], None]
"""Tells the user what was assumed, merged or left out."""


@dataclass(frozen=True)
class Layout:
    """How a file is laid out. What is None is taken from the file."""

    header: bool = True
    matrix: bool = False
    separator: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8-sig"
    skip_rows: int | None = None
    sheet: str | None = None
    missing: tuple[str, ...] = ()


@dataclass(frozen=True)
class Variables:
    """Which columns form each variable, and how their values become labels.

    `bins` pairs a column with its number of bins; None stands for every column of measurements.
    """

    x: tuple[str, ...] = ()
    y: tuple[str, ...] = ()
    z: tuple[str, ...] = ()
    weight: str | None = None
    bins: tuple[tuple[str | None, int], ...] = ()
    as_labels: tuple[str, ...] = ()
    merge_similar: bool = False
    fill_down: bool = False
    unweighted: bool = False
    joint_y: bool = False

    @property
    def columns(self) -> tuple[str, ...]:
        return (*self.x, *self.y, *self.z, *([] if self.weight is None else [self.weight]))


def quiet(message: str) -> None:
    """A `Note` that tells nobody."""
