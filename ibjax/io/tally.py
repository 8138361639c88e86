"""The weight of each combination of labels in a file, summed chunk by chunk."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ibjax.io import limits
from ibjax.io.bins import BinnedColumn
from ibjax.io.columns import EMPTY, LabelColumn, NumberColumn
from ibjax.io.labels import plural, quoted
from ibjax.io.rows import Note, Records


@dataclass(frozen=True)
class CellTally:
    """Cell `i` has the label `labels[c][codes[i, c]]` in column `c`.

    `weights` [cells] sums the weights of a cell's rows, `rows` counts them, and `first` is the first of them.
    """

    names: list[str]
    labels: list[list[str]]
    codes: np.ndarray
    weights: np.ndarray
    rows: np.ndarray
    first: np.ndarray

    def per_label(self, column: int, amounts: np.ndarray) -> np.ndarray:
        return np.bincount(self.codes[:, column], amounts, minlength=len(self.labels[column]))

    def is_empty(self, column: int) -> np.ndarray:
        """For each cell, whether its label in this column is missing."""
        return np.array([not label for label in self.labels[column]])[self.codes[:, column]]

    def select(self, cells: np.ndarray) -> "CellTally":
        """These cells, and only their labels."""
        arrays = (self.codes, self.weights, self.rows, self.first)
        tally = CellTally(self.names, self.labels, *(array[cells] for array in arrays))
        for column, labels in enumerate(self.labels if len(tally.codes) < len(self.codes) else ()):
            tally = tally.relabel(column, labels)
        return tally

    def relabel(self, column: int, labels: Sequence[str], key: Callable | None = None) -> "CellTally":
        """Rename a column's labels, join those that become equal, drop the unused, and sort by `key`."""
        used = np.unique(self.codes[:, column])
        kept = list(dict.fromkeys(labels[code] for code in used))
        if key is not None:
            kept.sort(key=key)
        code_of = {label: code for code, label in enumerate(kept)}
        codes = self.codes.copy()
        codes[:, column] = np.array([code_of.get(label, EMPTY) for label in labels])[codes[:, column]]
        return replace(self, codes=codes, labels=[*self.labels[:column], kept, *self.labels[column + 1 :]])


def count_rows(
    rows: Records,
    columns: Mapping[int, LabelColumn | BinnedColumn],
    weight: int | None,
    inspect: Callable[[CellTally], object],
    note: Note,
) -> CellTally:
    """Tally the columns, which are keyed by position. `inspect` may refuse what has been counted so far."""
    positions = [*columns] if weight is None else [*columns, weight]
    weights = NumberColumn(rows, note, weights=True)
    parts: list[pd.DataFrame] = []
    left_out, first_left_out = 0, 0

    def labels_of(column: LabelColumn | BinnedColumn) -> list[str]:
        return [*column.labels, ""] if isinstance(column, BinnedColumn) else column.labels

    def so_far() -> CellTally:
        parts[:] = [cells := _summed(pd.concat(parts), len(columns))]
        limits.check_cells(len(cells), "the table", 8 * cells.shape[1])
        tally = CellTally(
            [rows.names[position] for position in columns],
            [labels_of(column) for column in columns.values()],
            cells[list(range(len(columns)))].to_numpy(),
            *(cells[field].to_numpy() for field in ("weight", "rows", "first")),
        )
        for name, labels in zip(tally.names, tally.labels, strict=True):
            limits.check_labels(len(labels), f"column {quoted(name)}")
        return tally

    for frame in rows.chunks(positions):
        codes = np.column_stack([column.codes(frame) for column in columns.values()])
        if (codes == EMPTY).any():
            codes = np.where(codes == EMPTY, [len(column.labels) for column in columns.values()], codes)
        mass = np.ones(len(frame)) if weight is None else weights.values(frame[[weight]])[:, 0]
        incomplete = np.isnan(mass)
        if incomplete.any():
            first_left_out = first_left_out if left_out else frame.index[incomplete][0]
            left_out += int(incomplete.sum())
        cells = pd.DataFrame(codes).assign(weight=mass, rows=1, first=frame.index.to_numpy())[~incomplete]
        if len(cells):
            parts.append(_summed(cells, len(columns)))
            # Merging only when the new cells match the old in number keeps the time linear.
            if len(parts) == 1 or sum(map(len, parts[1:])) >= len(parts[0]):
                inspect(so_far())

    if not parts:
        raise ValueError("every row lacks a weight" if left_out else "the file has no data rows")
    if left_out:
        note(left_out_note(left_out, "no weight", rows.place(first_left_out)))
    return so_far()


def left_out_note(count: int, cause: str, first: str) -> str:
    return f"left out {plural(count, 'row')} with {cause} ({'first on ' if count > 1 else ''}{first})"


def _summed(cells: pd.DataFrame, columns: int) -> pd.DataFrame:
    groups = cells.groupby(list(range(columns)), sort=False)
    return groups[["weight", "rows"]].sum().assign(first=groups["first"].min()).reset_index()
