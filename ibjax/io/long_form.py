"""Tables with one row for each sample, or for each cell and its count.

The rows are summed into cells: a frame with the labels under their columns' names, and three amounts.
"""

import re
import shlex
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ibjax.bottleneck.model.counts import Counts, column_names
from ibjax.io import ambiguity, limits, outline
from ibjax.io.labels import listing, natural_order, plural, quoted
from ibjax.io.numbers import NumberReader
from ibjax.io.request import Note, Variables, quiet
from ibjax.io.rows import Records, mapped
from ibjax.labelled.bins import bin_edges, binned
from ibjax.labelled.coding import Factor, factor, joined
from ibjax.labelled.totals import (
    AmbiguousLabels,
    is_number,
    may_say_total,
    rounding_step,
    says_total,
    total_rows,
)

WEIGHT, ROWS, FIRST = range(3)
"""A cell's weight, its number of rows, and the first of them. As numbers, they clash with no name."""
_SAMPLE_ROWS = 500_000
"""So many rows place a bin's edge to within about 0.1% of the weight."""
_COMPARED_CELLS = 2**22
"""The largest table that is searched for totals: 32 MB."""


def count_long_form(rows: Records, variables: Variables) -> Counts:
    if not (variables.x and variables.y):
        raise ValueError(
            f"choose the input with --x and the target with --y from the columns {listing(rows.names)}; "
            "or add --matrix if the file is a contingency table"
        )
    x, y, z = ([rows.names[rows.position(name)] for name in getattr(variables, role)] for role in "xyz")
    for role, names in zip("xyz", (x, y, z), strict=True):
        if len(set(names)) < len(names):
            raise ValueError(f"--{role} names a column twice: {listing(getattr(variables, role))}")
    used = {name: rows.names.index(name) for name in (*x, *y, *z)}
    weight = None if variables.weight is None else rows.position(variables.weight)
    literal = {rows.names[rows.position(name)] for name in variables.as_labels}
    if weight is None and not variables.unweighted:
        outline.refuse_unused_counts(rows, [*used.values()])
    if variables.fill_down:
        rows = outline.filled_down(rows, [*used.values()])
    elif nested := [at for name, at in used.items() if name not in y or len(y) == 1]:
        outline.refuse_labels_written_once(rows, rows.first_rows([*used.values()]), nested)
    counts = _bin_counts(rows, variables, {name: at for name, at in used.items() if name not in literal})
    edges = {name: _edges(rows, used, name, weight, count) for name, count in counts.items()}
    checked = [name for name in used if name not in literal and name not in edges]

    cells = _tally(outline.without_repeated_headers(rows) if checked else rows, used, weight, edges, checked)
    for name in checked:
        ambiguity.check_measurements(cells[name], cells[WEIGHT].to_numpy(), rows.note)
        _refuse_joined_rows(cells[name], rows.layout.separator)
        cells[name] = ambiguity.without_markers(cells[name], rows.note)
    cells = _without_missing(cells, [*x, *z, *y * variables.joint_y], y, rows)
    if rows.layout.header and checked and all((cells[name] == name).any() for name in used):
        raise ValueError(
            f"the column names {listing([*used])} are also values in their columns. If the file has no "
            f"header, add --no-header; if it has, add --as-labels {shlex.join(used)}"
        )
    for name in checked:
        cells[name] = ambiguity.merged_spellings(cells[name], cells[ROWS], variables.merge_similar, rows.note)
    for name in checked if weight is not None and len(used) > 1 else ():
        cells = cells[~cells[name].isin(_totals(cells, name, [*used.keys() - {name}], rows.note))]
    _refuse_odd_rows(cells, checked, rows.unit)

    def coded(name: str) -> Factor:
        order = binned(np.zeros(0), edges[name]).labels.index if name in edges else natural_order
        return factor(cells[name].mask(cells[name] == ""), order)

    return _to_counts(
        {name: coded(name) for name in used}, cells[WEIGHT].to_numpy(), x, y, z, variables.joint_y
    )


def _to_counts(
    columns: dict[str, Factor], weights: np.ndarray, x: list[str], y: list[str], z: list[str], joint_y: bool
) -> Counts:
    # In a fixed order, the same samples give the same sums and the same split, however the rows were sorted.
    order = np.lexsort([column.codes for column in columns.values()])
    inputs, targets, sides = (
        [Factor(columns[n].codes[order], columns[n].labels) for n in v] for v in (x, y, z)
    )
    targets = [joined(targets)] if joint_y else targets
    labels = tuple(dict.fromkeys(label for task in targets for label in task.labels))
    target = Factor(np.column_stack([task.codes_in(labels) for task in targets]), labels)
    names, tasks = column_names(x, y, z, joint_y=joint_y), tuple(y) if len(targets) > 1 else ()
    return Counts.of_factors(
        joined(inputs), target, joined(sides) if z else None, weights[order], names, tasks
    )


def _tally(
    rows: Records, used: dict[str, int], weight: int | None, edges: dict[str, np.ndarray], checked: list[str]
) -> pd.DataFrame:
    """The cells, summed chunk by chunk, so that memory follows their number and not that of the rows."""
    weights, numbers = NumberReader(rows, weights=True), {name: NumberReader(rows) for name in edges}
    parts: list[pd.DataFrame] = []
    unweighed = []

    def labels(frame: pd.DataFrame, name: str) -> np.ndarray:
        if name not in edges:
            return mapped(frame[used[name]], lambda text: "" if text in rows.layout.missing else text)
        bins = binned(numbers[name].read(frame[[used[name]]])[:, 0], edges[name])
        return np.array([*bins.labels, ""], object)[bins.codes]

    def summed(*parts: pd.DataFrame) -> pd.DataFrame:
        groups = pd.concat(parts).groupby([*used], sort=False, as_index=False)
        cells = groups.agg({WEIGHT: "sum", ROWS: "sum", FIRST: "min"}).astype(dict.fromkeys(used, object))
        limits.check_cells(len(cells), "the table", 8 * cells.shape[1])
        for name in used if len(cells) > limits.MAX_LABELS else ():
            limits.check_labels(cells[name].nunique(), f"column {quoted(name)}")
        return cells

    for frame in rows.chunks([*used.values()] if weight is None else [*used.values(), weight]):
        cells = pd.DataFrame({name: labels(frame, name) for name in used}, dtype=object)
        cells[WEIGHT] = 1.0 if weight is None else weights.read(frame[[weight]])[:, 0]
        cells[ROWS], cells[FIRST] = 1, frame.index
        unweighed.append(cells[cells[WEIGHT].isna()].agg({ROWS: "sum", FIRST: "min"}))
        parts.append(summed(cells[cells[WEIGHT].notna()]))
        # Merging only when the new cells match the old in number keeps the time linear.
        if len(parts) == 1 or sum(map(len, parts[1:])) >= len(parts[0]):
            parts = [summed(*parts)]
            # Measurements are refused before they fill the memory. With weights, only the end can tell.
            for name in checked if weight is None else ():
                ambiguity.check_measurements(parts[0][name], parts[0][WEIGHT].to_numpy(), quiet)
    left_out = pd.DataFrame(unweighed, columns=[ROWS, FIRST])
    if not sum(map(len, parts)):
        raise ValueError("every row lacks a weight" if left_out[ROWS].any() else "the file has no data rows")
    _note_left_out(left_out, "no weight", rows)
    return summed(*parts)


def _note_left_out(cells: pd.DataFrame, cause: str, rows: Records) -> None:
    if count := int(cells[ROWS].sum()):
        first = f"{'first on ' * (count > 1)}{rows.unit} {cells[FIRST].min():.0f}"
        rows.note(f"left out {plural(count, 'row')} with {cause} ({first})")


def _without_missing(cells: pd.DataFrame, needed: list[str], tasks: list[str], rows: Records) -> pd.DataFrame:
    """A row needs its input, its side information and one of its targets."""
    empty = cells == ""
    lost = empty[needed].any(axis=1) | empty[tasks].all(axis=1)
    names = listing([*empty.columns[empty[lost].any()]])
    if lost.all():
        raise ValueError(f"every row has an empty cell in {names}")
    _note_left_out(cells[lost], f"an empty cell in {names}", rows)
    for task in tasks:
        if left := int(cells[ROWS][empty[task] & ~lost].sum()):
            rows.note(f"left {plural(left, 'row')} out of the task {quoted(task)}")
    return cells[~lost].copy()


def _bin_counts(rows: Records, variables: Variables, allowed: dict[str, int]) -> dict[str, int]:
    """The number of bins for each column that is to be cut."""
    counts: dict[str, int] = {}
    for name, count in sorted(variables.bins, key=lambda choice: choice[0] is not None):
        if name is None:
            frame = next(rows.chunks([*allowed.values()]), pd.DataFrame())
            labels = {name: pd.unique(mapped(frame.get(at, []), str)) for name, at in allowed.items()}
            found = [name for name in allowed if ambiguity.measurement_kind(labels[name])]
        elif (found := [rows.names[rows.position(name)]])[0] not in allowed:
            raise ValueError(
                f"--bins names {quoted(name)}, which must be in --x, --y or --z and not --as-labels"
            )
        if not found:
            rows.note(
                f"no column looks like measurements, so none is binned; name one with --bins COL={count}"
            )
        counts |= dict.fromkeys(found, count)
    return counts


def _edges(rows: Records, used: dict[str, int], name: str, weight: int | None, count: int) -> np.ndarray:
    """From a seeded sample of the rows. One with an empty cell or a total in another column has no say."""
    # The counting pass reads the same cells, and gives the notes.
    data = outline.without_repeated_headers(replace(rows, note=quiet))
    numbers, weights, empty = NumberReader(data), NumberReader(data, weights=True), ("", *rows.layout.missing)
    random, kept = np.random.default_rng(0), np.empty((0, 3))
    for frame in data.chunks([*used.values()] if weight is None else [*used.values(), weight]):
        for other in used.keys() - {name}:
            frame = frame[~mapped(frame[used[other]], lambda text: text in empty or says_total(text), bool)]
        mass = np.ones((len(frame), 1)) if weight is None else weights.read(frame[[weight]])
        chunk = np.hstack([numbers.read(frame[[used[name]]]), mass, random.random((len(frame), 1))])
        kept = np.vstack([kept, chunk[np.isfinite(chunk[:, 0]) & (chunk[:, 1] > 0)]])
        kept = kept[np.argsort(kept[:, 2], kind="stable")[:_SAMPLE_ROWS]]
    if not len(kept):
        raise ValueError(f"column {quoted(name)} has no numbers to put in bins")
    edges = bin_edges(kept[:, 0], count, kept[:, 1])
    rows.note(f"cut column {quoted(name)} into {plural(len(edges) + 1, 'bin')}")
    return edges


def _refuse_joined_rows(column: pd.Series, separator: str | None) -> None:
    for label in column.unique() if separator not in (None, " ") else ():
        if "\n" in label and separator in label.partition("\n")[0]:
            raise ValueError(
                f"the label {quoted(label)} in {quoted(column.name)} spans lines. Remove the stray quote "
                f"that joins them, or add --as-labels {shlex.quote(column.name)} if it is one label"
            )


def _totals(cells: pd.DataFrame, name: str, others: list[str], note: Note) -> list[str]:
    """The labels whose weights are the totals of the others', cell by cell."""
    (codes, labels), weights = pd.factorize(cells[name].to_numpy(object)), cells[WEIGHT].to_numpy()
    columns = cells.groupby(others, sort=False).ngroup().to_numpy()
    # Totals stay totals when columns are added together.
    width = min(columns.max() + 1, max(_COMPARED_CELLS // len(labels), 2))
    table = np.bincount(codes * width + columns % width, weights, len(labels) * width).reshape(-1, width)
    sizes, step, is_lone = table.sum(1), rounding_step(weights), np.bincount(codes, cells[ROWS]) == 1
    # A grand total with no other margins has one row, or shares no cell with the rest.
    found = [
        code
        for code, label in enumerate(labels)
        if may_say_total(label)
        and len(labels) > 2
        and (is_lone[code] or not np.isin(columns[codes == code], columns[codes != code]).any())
        and np.isclose(2 * sizes[code], sizes.sum(), rtol=0.01 if step < 1 else 1e-6, atol=0)
    ]
    try:
        totals = [labels[code] for code in found or total_rows(table, labels, step)]
    except AmbiguousLabels as error:
        raise ValueError(f"in {quoted(name)}, {error}. {ambiguity.remedies(error.labels, name)}") from None
    if totals:
        note(f"left out {listing(totals)} in {quoted(name)} as the total of the rest")
    return totals


def _refuse_odd_rows(cells: pd.DataFrame, names: list[str], unit: str) -> None:
    """Refuse a first or last row that is unlike all the others, as a header, units or a footer is."""
    rows, n_rows = {name: cells.groupby(name, sort=False)[ROWS].sum() for name in names}, cells[ROWS].sum()
    lone = {name: (rows[name] == 1).sum() for name in names if n_rows >= 2 * len(rows[name])}
    is_rare = max(lone.values(), default=0) <= 3 or np.prod([n / n_rows for n in lone.values()]) < 1e-4
    for at, suspect in ((cells[FIRST].idxmin(), "a header or units"), (cells[FIRST].idxmax(), "a footer")):
        own = {name: label for name in names if (label := cells.at[at, name]) and rows[name][label] == 1}
        odd = [name for name in own if _is_of_another_kind(own[name], rows[name].index)]
        if len(lone) > 1 and is_rare and lone.keys() <= own.keys() and n_rows >= 8:
            odd = [*lone]
        if odd:
            raise ValueError(
                f"{unit} {cells.at[at, FIRST]} looks like {suspect}: no other row has "
                f"{listing([own[name] for name in odd])}. {ambiguity.remedies([own[odd[0]]], *odd)}"
            )


def _is_of_another_kind(label: str, labels: Sequence[str]) -> bool:
    """Whether it alone is in brackets, or is a word among numbers."""
    others = [other for other in labels[:1000] if other not in (label, "")]
    if re.fullmatch(r"\(.*\)|\[.*\]", label):
        return len(others) > 1 and not any(other[0] in "([" for other in others)
    return len(others) > 1 and not re.search(r"\d", label) and all(map(is_number, others))
