"""Tables with one row for each sample, or for each cell and its count."""

import shlex
from collections.abc import Sequence
from typing import Any

import numpy as np

from ibjax.io import doubts, outline
from ibjax.io.bins import BinnedColumn, equal_count_bounds, measurement_kind
from ibjax.io.columns import LabelColumn
from ibjax.io.counts import Counts
from ibjax.io.labels import listing, natural_order, plural, quoted
from ibjax.io.request import Variables
from ibjax.io.rows import Note, Records, distinct
from ibjax.io.tally import CellTally, count_rows, left_out_note
from ibjax.labelled.coding import combinations


def count_long_form(rows: Records, variables: Variables, note: Note) -> Counts:
    if not (variables.x and variables.y):
        raise ValueError(
            f"choose the input with --x and the target with --y from the columns {listing(rows.names)}; "
            "or add --matrix if the file is a contingency table"
        )
    x, y, z = (_positions(rows, getattr(variables, name), f"--{name}") for name in "xyz")
    positions = list(dict.fromkeys([*x, *y, *z]))
    weight = None if variables.weight is None else rows.position(variables.weight)
    literal = {rows.position(name) for name in variables.as_labels}
    if weight is None and not variables.unweighted:
        outline.refuse_unused_counts(rows, positions)
    if variables.fill_down:
        rows = outline.filled_down(rows, positions)
    elif nested := [at for at in positions if at not in y or len(y) == 1]:
        outline.refuse_labels_written_once(rows, outline.first_rows(rows, positions), nested)
    binned = _binned_columns(
        outline.without_repeated_headers(rows, lambda _: None), variables, positions, literal, weight, note
    )
    columns = {position: binned.get(position) or LabelColumn(rows, position) for position in positions}
    doubted = [column for column, at in enumerate(positions) if at not in literal and at not in binned]

    def measurement_doubts(tally: CellTally) -> list[str | None]:
        return [doubts.measurement_doubt(tally, column) for column in doubted]

    # With weights, the samples are known only at the end.
    inspect = measurement_doubts if weight is None else lambda _: None
    tally = count_rows(
        outline.without_repeated_headers(rows, note) if doubted else rows, columns, weight, inspect, note
    )
    for message in filter(None, measurement_doubts(tally)):
        note(message)
    for column in doubted:
        doubts.refuse_joined_rows(tally, column, rows.layout.separator)
        tally = doubts.without_markers(tally, column, note)
    x, y, z = ([positions.index(position) for position in role] for role in (x, y, z))
    tally = _without_missing(tally, [*x, *z, *y * variables.joint_y], y, rows, note)
    if rows.layout.header and doubted and all(map(list.__contains__, tally.labels, tally.names)):
        raise ValueError(
            f"the column names {listing(tally.names)} are also values in their columns. If the file has no "
            f"header, add --no-header; if it has, add --as-labels {shlex.join(tally.names)}"
        )
    for column in doubted:
        tally = doubts.merged_spellings(tally, column, variables.merge_similar, note)
    for column in doubted if weight is not None else ():
        tally = doubts.without_totals(tally, column, note)
    doubts.refuse_odd_rows(tally, doubted, rows.place)
    for column, position in enumerate(positions):
        tally = tally.relabel(column, tally.labels[column], None if position in binned else natural_order)
    return to_counts(tally, x, y, z, variables.joint_y)


def _without_missing(
    tally: CellTally, needed: list[int], tasks: list[int], rows: Records, note: Note
) -> CellTally:
    """A row needs its input, its side information and one of its targets."""
    empty = np.array([tally.is_empty(column) for column in range(len(tally.names))])
    lost: Any = empty[needed].any(0) | empty[tasks].all(0)
    names = listing([name for name, gaps in zip(tally.names, empty[:, lost], strict=True) if gaps.any()])
    if lost.all():
        raise ValueError(f"every row has an empty cell in {names}")
    if lost.any():
        first = rows.place(tally.first[lost].min())
        note(left_out_note(int(tally.rows[lost].sum()), f"an empty cell in {names}", first))
    for task in tasks:
        if (gaps := empty[task] & ~lost).any():
            left = plural(int(tally.rows[gaps].sum()), "row")
            note(f"left {left} out of the task {quoted(tally.names[task])}")
    return tally.select(~lost)


def _positions(rows: Records, names: Sequence[str], option: str) -> list[int]:
    positions = [rows.position(name) for name in names]
    if len(set(positions)) < len(positions):
        raise ValueError(f"{option} names a column twice: {listing(names)}")
    return positions


def _binned_columns(
    rows: Records, variables: Variables, used: list[int], literal: set[int], weight: int | None, note: Note
) -> dict[int, BinnedColumn]:
    counts, positions = {}, [position for position in used if position not in literal]
    for name, count in sorted(variables.bins, key=lambda choice: choice[0] is not None):
        if name is None:
            found = _measurement_columns(rows, positions)
            if not found:
                note(
                    f"no column looks like measurements, so none is binned; name one with --bins COL={count}"
                )
            counts.update(dict.fromkeys(found, count))
        elif rows.position(name) in positions:
            counts[rows.position(name)] = count
        else:
            raise ValueError(
                f"--bins names {quoted(name)}, which must be in --x, --y or --z and not --as-labels"
            )
    columns = {}
    for position, count in counts.items():
        bounds = equal_count_bounds(rows, position, used, weight, count)
        note(f"cut column {quoted(rows.names[position])} into {plural(len(bounds), 'bin')}")
        columns[position] = BinnedColumn(rows, position, bounds, note)
    return columns


def _measurement_columns(rows: Records, positions: list[int]) -> list[int]:
    for frame in rows.chunks(positions):
        return [position for position in positions if measurement_kind(distinct(frame[position])[1])]
    return []


def to_counts(tally: CellTally, x: list[int], y: list[int], z: list[int], joint_y: bool = False) -> Counts:
    """Form the variables from columns of the tally. Several y columns are tasks, which become part of Z."""
    # In a fixed order, the same samples give the same sums and the same split, however the rows were sorted.
    tally = tally.select(np.lexsort(tally.codes.T))

    def variable(columns: list[int]) -> tuple[np.ndarray, list]:
        if not columns:
            return np.zeros(len(tally.codes), dtype=np.int64), [()]
        index, examples = combinations([tally.codes[:, column] for column in columns])
        parts = [[tally.labels[column][code] for code in tally.codes[examples, column]] for column in columns]
        return index, parts[0] if len(parts) == 1 else list(zip(*parts, strict=True))

    (x_index, x_labels), (z_index, z_labels) = variable(x), variable(z)
    x_names, y_names, z_names = (tuple(tally.names[column] for column in role) for role in (x, y, z))
    y_labels = list(dict.fromkeys(label for column in y for label in tally.labels[column] if label))
    code_of = {"": -1} | {label: code for code, label in enumerate(y_labels)}
    y_index = [np.array([code_of[label] for label in tally.labels[at]])[tally.codes[:, at]] for at in y]
    if joint_y:
        (index, y_labels), y_names, y = variable(y), ("+".join(y_names),), y[:1]
        y_index = [index]
    z_index = z_index[:, None] + len(z_labels) * np.arange(len(y))
    labels = {"x": tuple(x_labels), "y": tuple(y_labels), "x_names": x_names, "y_names": y_names}
    if len(y) > 1:
        z_labels = [(task, side) if z else task for task in y_names for side in z_labels]
    if z or len(y) > 1:
        labels |= {"z": tuple(z_labels), "z_names": z_names}
    shape = tuple(len(labels[name]) for name in "xyz" if name in labels)
    return Counts(shape, x_index, np.column_stack(y_index), z_index, tally.weights, labels)
