"""Contingency tables: one row for each x, one column for each y."""

import math

import numpy as np

from ibjax.io import doubts, limits
from ibjax.io.columns import NumberColumn
from ibjax.io.counts import Counts
from ibjax.io.labels import clean, plural, quoted
from ibjax.io.long_form import to_counts
from ibjax.io.numbers import any_number
from ibjax.io.request import Variables
from ibjax.io.rows import Note, Records, numbered
from ibjax.io.tally import CellTally


def count_matrix(rows: Records, variables: Variables, note: Note) -> Counts:
    """The header labels y, the first column x. Without a header, a first column of numbers is data."""
    numbers = NumberColumn(rows, note, weights=True)
    labelled, x_labels, records, blocks = None, [], [], []
    for frame in rows.chunks(range(len(rows.names))):
        if frame.empty:
            continue
        first = [clean(cell) for cell in frame[0]]
        if labelled is None:
            labelled = _has_row_labels(rows, first, note)
        try:
            blocks.append(numbers.values(frame.iloc[:, int(labelled) : len(rows.names)]))
        except ValueError as error:
            raise ValueError(f"{error}. A matrix has labels in its first row and column only") from error
        x_labels += first
        records += list(frame.index)
        limits.check_cells(len(records) * len(rows.names), "the part of the matrix read so far")
    if not blocks or np.isnan(values := np.vstack(blocks)).all():
        raise ValueError("the matrix has no numbers")
    x_labels = x_labels if labelled else numbered(len(values))
    y_labels = rows.names[int(bool(labelled)) :] if rows.layout.header else numbered(values.shape[1])

    # Footnotes and trailing separators leave rows and columns with no number at all.
    present = ~np.isnan(values)
    x, y = np.nonzero(present)
    if blank := int(present.any(axis=1).sum() * present.any(axis=0).sum()) - len(x):
        note(f"counted {plural(blank, 'empty cell')} as zero")
    if unused := int((~present.any(axis=1)).sum()):
        note(f"left out {plural(unused, 'row')} with no numbers")
    names = [rows.names[0] if labelled and rows.layout.header and rows.names[0] else "row", "column"]
    tally = CellTally(
        names,
        [x_labels, y_labels],
        np.column_stack([x, y]),
        values[x, y],
        np.ones(len(x)),
        np.array(records)[x],
    )
    for axis, what in enumerate(("row", "column")):
        labels, used = tally.labels[axis], np.unique(tally.codes[:, axis])
        if nameless := sum(not labels[code] for code in used):
            note(f"numbered {plural(nameless, what)} with no label")
        tally = tally.relabel(axis, [label or f"{what} {at}" for at, label in enumerate(labels, 1)])
        if repeats := len(used) - len(tally.labels[axis]):
            note(f"added {plural(repeats, what)} to an earlier {what} with the same label")
        if names[axis].casefold() not in map(str.casefold, variables.as_labels):
            tally = doubts.without_totals(tally, axis, True, note)
            tally = doubts.similar_labels(tally, axis, variables.merge_similar, note)
            _doubt_last(tally, axis, what, note)
    return to_counts(tally, [0], [1], [])


def _has_row_labels(rows: Records, first: list[str], note: Note) -> bool:
    numeric = sum(math.isfinite(any_number(cell)) for cell in first) > len(first) / 2
    if not rows.layout.header:
        return not numeric
    if all(math.isfinite(any_number(name)) for name in rows.names):
        raise ValueError("the first row holds only numbers; if the matrix has no labels, add --no-header")
    if numeric and rows.names[0]:
        note(
            f"took the numbers in column {quoted(rows.names[0])} as row labels; "
            "if they are counts, add --no-header --skip-rows 1"
        )
    return True


def _doubt_last(tally: CellTally, axis: int, what: str, note: Note) -> None:
    """Warn of totals under a label that does not say so."""
    labels = tally.labels[axis]
    is_last = tally.codes[:, axis] == len(labels) - 1
    last, rest = (tally.per_label(1 - axis, tally.weights * part) for part in (is_last, ~is_last))
    if len(labels) > 2 and last.any() and np.allclose(last, rest, rtol=1e-6, atol=0):
        note(
            f"the last {what}, {quoted(labels[-1])}, is the sum of the others; if it holds totals, remove it"
        )
