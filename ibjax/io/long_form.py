"""Tables with one row for each sample, or for each cell and its count. Rows are summed into cells."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from ibjax.bottleneck.model.counts import Counts, column_names, kind_of_weights
from ibjax.bottleneck.model.labels import Labels
from ibjax.io import ambiguity, limits
from ibjax.io.request import Request, quiet
from ibjax.io.rows import NumberReader, Records, filled_down, mapped, without_repeated_headers
from ibjax.labelled import crosstab
from ibjax.labelled.bins import bin_edges, binned
from ibjax.labelled.coding import Factor, factor, joined
from ibjax.labelled.text import BLANK, listing, natural_order, plural, quoted

WEIGHT, ROWS, FIRST, ALONE = " weight", " rows", " first row", " alone"
"""What is known of a cell besides its labels. A column's name is stripped, so it clashes with none.
A row that may be one sample of a survey is ALONE, by its number, in a cell; one with no weight has −1."""
_SAMPLE_ROWS = 500_000
"""So many rows place a bin's edge to within about 0.1% of the weight. So many weighted rows are kept
apart, unless --weight-kind says whether they must be."""
_COMPARED_CELLS = 2**22
"""The largest table that is searched for totals: 32 MB."""


def count_long_form(rows: Records) -> Counts:
    request = rows.request
    if not (request.x and request.y):
        raise ValueError(
            f"choose the input with --x and the target with --y from the columns {listing(rows.names)}; "
            "or add --matrix if the file is a contingency table"
        )
    x, y, z = ([rows.names[rows.position(name)] for name in getattr(request, role)] for role in "xyz")
    for role, names in zip("xyz", (x, y, z), strict=True):
        if len(set(names)) < len(names):
            raise ValueError(f"--{role} names a column twice: {listing(getattr(request, role))}")
    used = {name: rows.names.index(name) for name in (*x, *y, *z)}
    weight = None if request.weight is None else rows.position(request.weight)
    literal = {rows.names[rows.position(name)] for name in request.as_labels}
    if weight is None and not request.unweighted:
        ambiguity.refuse_unused_counts(rows, [*used.values()])
    if request.fill_down:
        rows = filled_down(rows, [*used.values()])
    elif nested := [used[name] for name in used if name not in literal and (name not in y or len(y) == 1)]:
        ambiguity.refuse_labels_written_once(rows, rows.first_rows([*used.values()]), nested)
    edges = _bin_edges(rows, used, literal, weight)
    checked = [name for name in used if name not in literal and name not in edges]

    cells = _tally(without_repeated_headers(rows) if checked else rows, used, weight, edges, checked)
    kind = "counts"
    if weight is not None:
        codes = [pd.factorize(cells[name])[0] for name in used]
        kind = kind_of_weights(cells[WEIGHT].to_numpy(), codes, request.weight_kind)
        # Rows that were added up can no longer be resampled one by one.
        kind = "law" if kind == "survey" and cells[ROWS].max() > 1 else kind

    def against(name: str) -> Counts:
        """A label of x is set against y, one of y against x, and one of z against both."""
        others, given = (y, x + z) if name in x else (x, z) if name in y else (x + y, [])
        other, side = (_numbered(cells, {*names} - {name}) for names in (others, given))
        weights = cells[WEIGHT].to_numpy()
        return Counts(np.arange(len(cells)), other[:, None], side, weights, (), Labels(), weight_kind=kind)

    for name in checked:
        samples = cells[ROWS if request.weight_kind == "survey" else WEIGHT].to_numpy()
        ambiguity.check_measurements(cells[name], samples, request)
        cells[name] = ambiguity.tidied(cells[name], cells[ROWS], partial(against, name), request)
        _refuse_odd_column(cells[name], cells[ROWS], request)
    # A row needs its input, its side information and one of its targets.
    empty = cells[[*used]] == ""
    lost = empty[[*x, *z, *y * request.joint_y]].any(axis=1) | empty[y].all(axis=1)
    cells = _left_out(cells, lost, f"an empty cell in {listing([*empty.columns[empty[lost].any()]])}", rows)
    for task in y:
        if left := cells[ROWS][cells[task] == ""].sum():
            rows.note(f"left {plural(left, 'row')} out of the task {quoted(task)}")
    if rows.request.header and checked and all((cells[name] == name).any() for name in used):
        raise ValueError(
            f"the column names {listing([*used])} are also values in their columns. If the file has no "
            f"header, add --no-header; if it has, add --as-labels {shlex.join(used)}"
        )
    for name in checked if weight is not None and len(used) > 1 else ():
        cells = cells[~cells[name].isin(_totals(cells, name, used.keys() - {name}, rows))]
    _refuse_odd_rows(cells, checked, rows.unit)

    columns = {name: factor(cells[name].mask(cells[name] == ""), natural_order) for name in used}
    # In a fixed order, the same samples give the same sums and the same split, however the rows were sorted.
    order = np.lexsort([cells[WEIGHT], *(column.codes for column in columns.values())])
    inputs, targets, sides = ([columns[name].take(order) for name in names] for names in (x, y, z))
    targets, tasks = ([joined(targets)], ()) if request.joint_y or len(y) == 1 else (targets, tuple(y))
    labels = tuple(dict.fromkeys(label for task in targets for label in task.labels))
    target = Factor(np.column_stack([task.codes_in(labels) for task in targets]), labels)
    weights, named = cells[WEIGHT].to_numpy()[order], column_names(x, y, z, joint_y=request.joint_y)
    counts = Counts.of_factors(joined(inputs), target, joined(sides) if z else None, weights, named, tasks)
    return replace(counts, weight_kind=kind)


def _tally(
    rows: Records, used: dict[str, int], weight: int | None, edges: dict[str, np.ndarray], checked: list[str]
) -> pd.DataFrame:
    """The cells, summed chunk by chunk, so that memory follows their number and not that of the rows."""
    weights, numbers = NumberReader(rows, weights=True), {name: NumberReader(rows) for name in edges}
    parts, unheard, kind = list[pd.DataFrame](), replace(rows.request, note=quiet), rows.request.weight_kind
    most_apart = 0 if weight is None else {"counts": 0, "survey": np.inf}.get(kind or "", _SAMPLE_ROWS)

    def labels(frame: pd.DataFrame, name: str) -> np.ndarray:
        if name not in edges:
            blank = "" if name in checked else BLANK
            return mapped(frame[used[name]], lambda text: "" if text in unheard.missing else text or blank)
        bins = binned(numbers[name].read(frame[[used[name]]])[:, 0], edges[name])
        return np.array([*bins.labels, ""], object)[bins.codes]

    def summed(*parts: pd.DataFrame) -> pd.DataFrame:
        groups = pd.concat(parts).groupby([*used, ALONE], sort=False, as_index=False)
        cells = groups.agg({WEIGHT: "sum", ROWS: "sum", FIRST: "min"}).astype(dict.fromkeys(used, object))
        limits.check_cells(len(cells), "the table", 8 * cells.shape[1])
        for name in used if len(cells) > limits.MAX_LABELS else ():
            limits.check_labels(cells[name].nunique(), f"column {quoted(name)}")
        return cells

    for frame in rows.chunks([*used.values()] if weight is None else [*used.values(), weight]):
        cells = pd.DataFrame({name: labels(frame, name) for name in used}, dtype=object)
        cells[WEIGHT] = 1.0 if weight is None else weights.read(frame[[weight]])[:, 0]
        cells[ROWS], cells[FIRST] = 1, frame.index
        cells[ALONE] = np.where(cells[WEIGHT].isna(), -1, frame.index * (frame.index <= most_apart))
        parts.append(summed(cells))
        # Merging only when the new cells match the old in number keeps the time linear.
        if len(parts) == 1 or sum(map(len, parts[1:])) >= len(parts[0]):
            parts = [summed(*parts)]
            # Measurements are refused before they fill the memory. With weights, only the end can tell.
            for name in checked if weight is None else ():
                ambiguity.check_measurements(parts[0][name], parts[0][WEIGHT].to_numpy(), unheard)
    if not sum(map(len, parts)):
        raise ValueError("the file has no data rows")
    return _left_out(cells := summed(*parts), cells[ALONE] < 0, "no weight", rows)


def _numbered(cells: pd.DataFrame, names: set[str]) -> np.ndarray:
    """A number for each combination of the labels in these columns."""
    return cells.groupby([*names], sort=False).ngroup().to_numpy() if names else np.zeros(len(cells), int)


def _left_out(cells: pd.DataFrame, lost: pd.Series, cause: str, rows: Records) -> pd.DataFrame:
    """The cells that are not `lost`."""
    if lost.all():
        raise ValueError(f"every row has {cause}")
    if count := cells[ROWS][lost].sum():
        first = f"{'first on ' * int(count > 1)}{rows.unit} {cells[FIRST][lost].min()}"
        rows.note(f"left out {plural(count, 'row')} with {cause} ({first})")
    return cells[~lost].copy()


def _bin_edges(rows: Records, used: dict[str, int], literal: set[str], weight: int | None) -> dict:
    """For each column that is to be cut."""
    counts, allowed = dict[str, int](), [name for name in used if name not in literal]
    for name, count in sorted(rows.request.bins, key=lambda choice: choice[0] is not None):
        if name is None:
            frame = next(rows.chunks([*used.values()]), pd.DataFrame(columns=[*used.values()]))
            found = [n for n in allowed if ambiguity.measurement_kind(pd.unique(mapped(frame[used[n]], str)))]
        elif (found := [rows.names[rows.position(name)]])[0] not in allowed:
            raise ValueError(f"--bins names {quoted(name)}, which is unused, or is in --as-labels")
        if not found:
            rows.note(f"no column looks like measurements; name one to bin with --bins COL={count}")
        counts |= dict.fromkeys(found, count)
    return {name: _edges(rows, used, name, weight, count) for name, count in counts.items()}


def _edges(rows: Records, used: dict[str, int], name: str, weight: int | None, count: int) -> np.ndarray:
    """From a seeded sample of the rows. One with an empty cell or a total in another column has no say."""
    data = without_repeated_headers(replace(rows, request=replace(rows.request, note=quiet)))
    numbers, weights = NumberReader(data), NumberReader(data, weights=True)
    random, kept, empty = np.random.default_rng(0), np.empty((0, 3)), ("", *rows.request.missing)
    for frame in data.chunks([*used.values()] if weight is None else [*used.values(), weight]):
        for at in set(used.values()) - {used[name]}:
            frame = frame[~mapped(frame[at], lambda text: text in empty or crosstab.says_total(text), bool)]
        mass = np.ones((len(frame), 1)) if weight is None else weights.read(frame[[weight]])
        chunk = np.hstack([numbers.read(frame[[used[name]]]), mass, random.random((len(frame), 1))])
        kept = np.vstack([kept, chunk[np.isfinite(chunk[:, 0]) & (chunk[:, 1] > 0)]])
        kept = kept[np.argsort(kept[:, 2], kind="stable")[:_SAMPLE_ROWS]]
    if not len(kept):
        raise ValueError(f"column {quoted(name)} has no numbers to put in bins")
    edges = bin_edges(kept[:, 0], count, kept[:, 1])
    rows.note(f"cut column {quoted(name)} into {plural(len(edges) + 1, 'bin')}")
    return edges


def _refuse_odd_column(column: pd.Series, rows: pd.Series, request: Request) -> None:
    """Refuse tick boxes, in which an empty cell may mean no, and rows that a stray quote has joined."""
    labels, separator = column.unique(), request.separator
    if len(labels) == 2 and rows[column == ""].sum() > 1 and "" not in request.missing:
        raise ValueError(
            f"column {quoted(column.name)} has one label and empty cells, as a tick box has. To count those "
            f"as a label, add --as-labels {shlex.quote(column.name)}; to leave them out, add --missing ''"
        )
    for label in labels if separator not in (None, " ") else ():
        if "\n" in label and separator in label.partition("\n")[0]:
            raise ValueError(
                f"the label {quoted(label)} in {quoted(column.name)} spans lines. Remove the stray quote "
                f"that joins them, or add --as-labels {shlex.quote(column.name)} if it is one label"
            )


def _totals(cells: pd.DataFrame, name: str, others: set[str], rows: Records) -> list[str]:
    """The labels whose weights are the totals of the others', cell by cell."""
    (codes, labels), weights = pd.factorize(cells[name].to_numpy(object)), cells[WEIGHT].to_numpy()
    columns = _numbered(cells, others)
    # Totals stay totals when columns are added together.
    width = min(columns.max() + 1, max(_COMPARED_CELLS // len(labels), 2))
    table = np.bincount(codes * width + columns % width, weights, len(labels) * width).reshape(-1, width)
    sizes, step, is_lone = table.sum(1), crosstab.rounding_step(weights), np.bincount(codes, cells[ROWS]) == 1
    # A grand total with no other margins has one row, or shares no cell with the rest.
    found = [
        code
        for code, label in enumerate(labels)
        if crosstab.may_say_total(label)
        and len(labels) > 2
        and (is_lone[code] or not np.isin(columns[codes == code], columns[codes != code]).any())
        and np.isclose(2 * sizes[code], sizes.sum(), rtol=0.01 if step < 1 else 1e-6, atol=0)
    ]
    try:
        named = [labels[code] for code in found or crosstab.total_rows(table, labels, step)]
    except crosstab.AmbiguousLabels as error:
        raise ValueError(f"in {quoted(name)}, {error}. {ambiguity.advice(error.labels, name)}") from None
    if named:
        rows.note(f"left out {listing(named)} in {quoted(name)} as the total of the rest")
    return named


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
                f"{listing([own[name] for name in odd])}. {ambiguity.advice([own[odd[0]]], *odd)}"
            )


def _is_of_another_kind(label: str, labels: Sequence[str]) -> bool:
    """Whether it alone is in brackets, or is a word among numbers."""
    others = [other for other in labels[:1000] if other not in (label, "")]
    if re.fullmatch(r"\(.*\)|\[.*\]", label):
        return len(others) > 1 and not any(other[0] in "([" for other in others)
    return len(others) > 1 and not re.search(r"\d", label) and all(map(crosstab.is_number, others))
