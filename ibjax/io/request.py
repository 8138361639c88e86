"""What is asked of a file. It needs no pandas, so that a command that reads none starts sooner."""

from collections.abc import Callable
from dataclasses import dataclass


def quiet(message: str) -> None:
    """In place of `Request.note`, where the same cells are read again."""


@dataclass(frozen=True)
class Request:
    """The options of the same names. What is None is taken from the file.

    `bins` pairs a column with its number of bins; None stands for every column of measurements.
    `note` tells the user what was assumed, merged or left out.
    """

    x: tuple[str, ...] = ()
    y: tuple[str, ...] = ()
    z: tuple[str, ...] = ()
    weight: str | None = None
    weight_kind: str | None = None
    bins: tuple[tuple[str | None, int], ...] = ()
    as_labels: tuple[str, ...] = ()
    merge_similar: bool = False
    fill_down: bool = False
    unweighted: bool = False
    joint_y: bool = False
    header: bool = True
    matrix: bool = False
    separator: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8-sig"
    skip_rows: int | None = None
    sheet: str | None = None
    missing: tuple[str, ...] = ()
    note: Callable[[str], None] = quiet

    @property
    def columns(self) -> tuple[str, ...]:
        return (*self.x, *self.y, *self.z, *([] if self.weight is None else [self.weight]))

    def takes_blanks(self, names: list[str]) -> bool:
        """Whether a row of empty cells is a sample, as where every column is a tick box."""
        return len(set(self.as_labels)) >= len(names) and not (self.matrix or "" in self.missing)
