"""The weight of each combination of labels in a file, summed chunk by chunk."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ibjax.io import limits
from ibjax.io.bins import BinnedColumn
from ibjax.io.columns import EMPTY, LabelColumn, NumberColumn
from ibjax.io.labels import listing, plural, quoted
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

    def select(self, cells: np.ndarray) -> "CellTally":
        arrays = (self.codes, self.weights, self.rows, self.first)
        return CellTally(self.names, self.labels, *(array[cells] for array in arrays))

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
    left_out, first_left_out, gaps = 0, 0, np.zeros(len(positions), dtype=bool)

    def so_far() -> CellTally:
        parts[:] = [cells := _summed(pd.concat(parts), len(columns))]
        limits.check_cells(len(cells), "the table", 8 * cells.shape[1])
        tally = CellTally(
            [rows.names[position] for position in columns],
            [column.labels for column in columns.values()],
            cells[list(range(len(columns)))].to_numpy(),
            *(cells[field].to_numpy() for field in ("weight", "rows", "first")),
        )
        for name, labels in zip(tally.names, tally.labels, strict=True):
            limits.check_labels(len(labels), f"column {quoted(name)}")
        return tally

    for frame in rows.chunks(positions):
        codes = np.column_stack([column.codes(frame) for column in columns.values()])
        mass = np.ones(len(frame)) if weight is None else weights.values(frame[[weight]])[:, 0]
        empty = np.column_stack([codes == EMPTY, np.isnan(mass)])[:, : len(positions)]
        incomplete = empty.any(axis=1)
        if incomplete.any():
            first_left_out = first_left_out if left_out else frame.index[incomplete][0]
            left_out += int(incomplete.sum())
            gaps |= empty.any(axis=0)
        cells = pd.DataFrame(codes).assign(weight=mass, rows=1, first=frame.index.to_numpy())[~incomplete]
        if len(cells):
            parts.append(_summed(cells, len(columns)))
            # Merging only when the new cells match the old in number keeps the time linear.
            if len(parts) == 1 or sum(map(len, parts[1:])) >= len(parts[0]):
                inspect(so_far())

    names = listing([rows.names[position] for position, gap in zip(positions, gaps, strict=True) if gap])
    if not parts:
        raise ValueError(
            f"every row has an empty cell in {names}" if left_out else "the file has no data rows"
        )
    if left_out:
        note(
            f"left out {plural(left_out, 'row')} with an empty cell in {names} "
            f"({'first on ' if left_out > 1 else ''}{rows.place(first_left_out)})"
        )
    return so_far()


def _summed(cells: pd.DataFrame, columns: int) -> pd.DataFrame:
    groups = cells.groupby(list(range(columns)), sort=False)
    return groups[["weight", "rows"]].sum().assign(first=groups["first"].min()).reset_index()
