"""Contingency tables: one row for each x, one column for each y."""

import math
import shlex
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ibjax.bottleneck.model.counts import Counts
from ibjax.bottleneck.model.labels import Labels
from ibjax.io import ambiguity, limits, outline
from ibjax.io.labels import any_number, clean, column_key, plural, quoted
from ibjax.io.numbers import NumberReader
from ibjax.io.request import Variables, quiet
from ibjax.io.rows import Records, numbered
from ibjax.labelled.coding import Factor, factor, joined
from ibjax.labelled.crosstab import LINES, LabelsAsCounts, check_crosstab, names_a_key, runs_like_labels
from ibjax.labelled.totals import AmbiguousLabels, is_number, may_say_total

_ONE_HEADER = "A matrix has one row of labels above it, and one label to the left of each row"


def count_matrix(rows: Records, variables: Variables) -> Counts:
    """The header labels y. The first column labels x, or the columns of `variables.x` do."""
    keys = [rows.position(name) for name in variables.x] or _label_columns(rows)
    rows = outline.filled_down(rows, keys) if variables.fill_down else rows
    first = max(keys, default=-1) + 1
    values, parts = _read(outline.without_repeated_headers(rows), keys, first)
    header = rows.names[first:] if rows.layout.header else numbered(values.shape[1])

    # Footnotes and trailing separators leave rows and columns with no number at all.
    present = ~np.isnan(values)
    x, y = np.flatnonzero(present.any(1)), np.flatnonzero(present.any(0))
    if blank := len(x) * len(y) - int(present.sum()):
        rows.note(f"counted {plural(blank, 'empty cell')} as zero")
    if len(x) < len(values):
        rows.note(f"left out {plural(len(values) - len(x), 'row')} with no numbers")
    parts = [[part[at] for at in x] for part in parts if any(part)] or [numbered(len(x))]
    labels = [[" ".join(filter(None, row)) for row in zip(*parts, strict=True)], [header[at] for at in y]]
    row_names = [rows.names[key] if rows.layout.header else "" for key in keys] or [""]
    names = [name or "row" for name in row_names[: len(parts)]] + ["column"]
    literal = set(map(column_key, variables.as_labels))
    axes = [axis for axis in (0, 1) if not literal & {LINES[axis], column_key(names[-axis])}]
    values = np.nan_to_num(values[np.ix_(x, y)])
    _refuse_repeated_columns(labels[1] if 1 in axes else [], rows)
    values, (x, y) = _without_margins(values, labels, axes, rows)

    parts, header = [[part[at] for at in x] for part in parts], [labels[1][at] for at in y]
    for axis, texts in [*((0, part) for part in parts), (1, header)]:
        nameless = [at for at, text in enumerate(texts) if not text]
        if nameless and axis in axes and not (axis and rows.layout.skip_rows == 0):
            raise ValueError(_nameless(axis, len(nameless)))
        for at in nameless:
            texts[at] = f"{LINES[axis]} {at + 1}"
    if repeats := len(values) - len(set(zip(*parts, strict=True))):
        rows.note(f"added {plural(repeats, 'row')} to an earlier row with the same label")
    columns = []
    for name, axis, texts in zip(names, [0] * len(parts) + [1], [*parts, header], strict=True):
        column = pd.Series(
            ["" if text in rows.layout.missing else text for text in texts], dtype=object, name=name
        )
        if axis in axes:
            ambiguity.check_measurements(column, values, quiet, can_bin=False)
            column, filled = ambiguity.without_markers(column, rows.note), np.count_nonzero(values, 1 - axis)
            column = ambiguity.merged_spellings(column, filled, variables.merge_similar, rows.note)
        columns.append(column)
    return _to_counts(values, columns, rows)


def _to_counts(values: np.ndarray, columns: list[pd.Series], rows: Records) -> Counts:
    """From the labels of the rows, and last those of the columns. They keep the file's order."""
    kept = np.all([part != "" for part in columns[:-1]], 0), np.array(columns[-1] != "")
    table = values[np.ix_(*kept)]
    if not table.size:
        raise ValueError("every row or every column is marked as missing")
    if table.size < values.size:
        rows.note(f"left out a weight of {values.sum() - table.sum():,.6g} under missing labels")
    x = joined([factor(part[kept[0]], lambda _: 0) for part in columns[:-1]])
    y, (across, down) = factor(columns[-1][kept[1]], lambda _: 0), np.nonzero(table.T)
    names = Labels(x_names=tuple(part.name for part in columns[:-1]), y_names=("column",))
    x, y = Factor(x.codes[down], x.labels), Factor(y.codes[across], y.labels)
    return Counts.of_factors(x, y, None, table[down, across], names)


def _read(rows: Records, keys: Sequence[int], first: int) -> tuple[np.ndarray, list[list[str]]]:
    """The numbers from column `first` on, and the labels in each of the columns `keys`."""
    numbers, n_rows = NumberReader(rows, weights=True), 0
    blocks: list[np.ndarray] = []
    parts: list[list[str]] = [[] for _ in keys]
    for frame in rows.chunks(range(len(rows.names))):
        cells = frame.iloc[:, first : len(rows.names)]
        if cells.empty:
            continue
        if not blocks:
            _refuse_more_labels(rows, cells, first)
        blocks.append(numbers.read(cells))
        for part, key in zip(parts, keys, strict=True):
            part += map(clean, frame[key])
        n_rows += len(frame)
        limits.check_cells(n_rows * len(rows.names), "the part of the matrix read so far")
    if not blocks or np.isnan(values := np.vstack(blocks)).all():
        raise ValueError("the matrix has no numbers")
    return values, parts


def _are_words(cells: pd.Series) -> bool:
    texts = [text for text in map(clean, cells.head(100)) if text]
    return 2 * sum(
        any(map(str.isalpha, text)) and math.isnan(any_number(text)) for text in texts if text != "NA"
    ) > len(texts)


def _refuse_more_labels(rows: Records, cells: pd.DataFrame, first: int) -> None:
    if _are_words(cells.iloc[:, 0]) and not set(cells.iloc[:, 0]) & set(rows.layout.missing):
        names = rows.names[: first + 1]
        remedy = (
            f"name them all with --x {shlex.join(filter(None, names))}" if names[-1] else "give each a name"
        )
        raise ValueError(
            f"column {first + 1} holds labels too. If several columns label the rows, {remedy}; if each row "
            "is one cell or one sample, use --x and --y without --matrix"
        )
    if _are_words(cells.iloc[0]):
        raise ValueError(
            f"{rows.unit} {cells.index[0]} holds labels too. {_ONE_HEADER}; to start there, add "
            f"--skip-rows {cells.index[0] - 1}"
        )


def _label_columns(rows: Records) -> list[int]:
    """The first column, unless it holds counts. Without a header, a column of numbers does."""
    frame = rows.first_rows(range(min(len(rows.names), 50)))
    texts, name = [text for text in frame[0] if text], rows.names[0]
    numbers = np.array([any_number(text) for text in texts])
    is_numeric = np.isfinite(numbers).sum() > len(texts) / 2
    if not rows.layout.header:
        return [] if is_numeric else [0]
    if all(math.isfinite(any_number(name)) for name in rows.names):
        raise ValueError("the first row holds only numbers; if the matrix has no labels, add --no-header")
    words = [at for at in frame.columns[1:] if _are_words(frame[at][~frame[at].isin(rows.layout.missing)])]
    if words and words[0] > 1:
        raise ValueError(
            f"column {quoted(rows.names[words[0]])} holds text, not counts. If it labels the rows, move it "
            "to the front; otherwise remove it"
        )
    others = [other for other in rows.names[1:] if not may_say_total(other)]
    if not name or np.isnan(numbers).any() or names_a_key(name) or all(map(is_number, others)) or not texts:
        return [0]
    rises = np.diff(frame.map(any_number).to_numpy(float), axis=0)
    alone_rises = len(texts) > 3 and np.flatnonzero((rises > 0).all(0) | (rises < 0).all(0)).tolist() == [0]
    is_run = runs_like_labels(numbers) and (len(texts) > 2 or min(numbers) in (0, 1))
    if is_run or (alone_rises and rises[0, 0] > 0):
        return [0]
    raise ValueError(
        f"the numbers in column {quoted(name)} may be counts, or labels of the rows. If they are labels, add "
        f"--x {shlex.quote(name)}; if they are counts, add --no-header --skip-rows {frame.index[0] - 1}"
    )


def _nameless(axis: int, count: int) -> str:
    remedy = (
        "If a label is written only in its first row, add --fill-down; to leave such rows out, remove them"
        if not axis
        else "If the header has several rows, keep only the last, with a label in every column"
    )
    return (
        f"no label stands beside {plural(count, LINES[axis])} of numbers. {_ONE_HEADER}. {remedy}; "
        f"to number them, add --as-labels {LINES[axis]}"
    )


def _refuse_repeated_columns(header: list[str], rows: Records) -> None:
    if repeated := [label for label in pd.Index(header)[pd.Index(header).duplicated()] if label]:
        above = rows.first_rows([0]).index[0] - 1
        raise ValueError(
            f"several columns are labelled {quoted(repeated[0])}. {_ONE_HEADER}; if the labels are in the "
            f"next row, add --skip-rows {above}; to add such columns up, add --as-labels column"
        )


def _without_margins(
    values: np.ndarray, labels: list[list[str]], axes: list[int], rows: Records
) -> tuple[np.ndarray, list[np.ndarray]]:
    """The counts, and the places of their rows and columns. Totals may or may not include what is missing."""
    everything = [np.arange(len(texts)) for texts in labels]
    wanted = [np.flatnonzero([text not in rows.layout.missing for text in texts]) for texts in labels]
    for kept in (everything, wanted) if all(map(len, wanted)) else (everything,):
        try:
            texts = [[labels[axis][at] for at in kept[axis]] for axis in (0, 1)]
            found = check_crosstab(values[np.ix_(*kept)], texts, axes)
        except LabelsAsCounts as error:
            keys = shlex.join([*filter(None, rows.names[:1]), error.labels[0]])
            cause = f"{error}. If it is, add --x {keys}; to count it, add --as-labels column"
        except AmbiguousLabels as error:
            cause = f"{error}. {ambiguity.remedies(error.labels, LINES[error.axis])}"
        else:
            for message in found.notes:
                rows.note(message)
            return found.counts, [kept[axis][found.kept[axis]] for axis in (0, 1)]
    raise ValueError(cause)
