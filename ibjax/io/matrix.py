"""Contingency tables: one row for each x, one column for each y."""

import math
import shlex
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ibjax.bottleneck.model.counts import Counts, are_counts
from ibjax.bottleneck.model.labels import Labels
from ibjax.io import ambiguity
from ibjax.io.request import quiet
from ibjax.io.rows import NumberReader, Records, filled_down, mapped, without_repeated_headers
from ibjax.labelled import crosstab
from ibjax.labelled.coding import factor, joined
from ibjax.labelled.crosstab import KEY, LINES, is_number, label_text, may_say_total
from ibjax.labelled.text import any_number, clean, column_key, numbered, plural, quoted

_ONE_HEADER = "A matrix has one row of labels above it, and one label to the left of each row"
_NAMELESS = (
    "If a label is written only in its first row, add --fill-down; to leave such rows out, remove them",
    "If the header has several rows, keep only the last, with a label in every column",
)


def count_matrix(rows: Records) -> Counts:
    """The header labels y. The first column labels x, or the columns of --x do."""
    request = rows.request
    keys = [rows.position(name) for name in request.x] or _label_columns(rows)
    rows = filled_down(rows, keys) if request.fill_down else rows
    whole = _read(without_repeated_headers(rows), keys)
    # Footnotes and trailing separators leave rows and columns with no number at all.
    frame = whole.dropna(how="all").dropna(how="all", axis=1)
    if frame.empty:
        raise ValueError("the matrix has no numbers")
    if blank := int(np.isnan(frame.to_numpy()).sum()):
        rows.note(f"counted {plural(blank, 'empty cell')} as zero")
    if len(frame) < len(whole):
        rows.note(f"left out {plural(len(whole) - len(frame), 'row')} with no numbers")
    if not (keys and any(map(any, whole.index))):
        frame.index = pd.MultiIndex.from_arrays([numbered(len(frame))], names=whole.index.names[:1])
    literal, names = set(map(column_key, request.as_labels)), (frame.index.names[0], "column")
    axes = [axis for axis in (0, 1) if not literal & {LINES[axis], column_key(names[axis])}]
    if 1 in axes and (repeated := [label for label in frame.columns[frame.columns.duplicated()] if label]):
        raise ValueError(
            f"several columns are labelled {quoted(repeated[0])}. {_ONE_HEADER}; if the labels are in the "
            f"next row, add --skip-rows {rows.first_rows([0]).index[0] - 1}; to add such columns up, add "
            "--as-labels column"
        )
    frame = _without_margins(pd.DataFrame(np.nan_to_num(frame), frame.index, frame.columns), axes, rows)
    values, parts = frame.to_numpy(), [part for _, part in frame.index.to_frame(False).items() if any(part)]
    x = [_labels(part, values, 0, 0 in axes, rows) for part in parts]
    y = _labels(frame.columns.to_series(name="column"), values, 1, 1 in axes, rows)
    if repeats := int(frame.index.duplicated().sum()):
        rows.note(f"added {plural(repeats, 'row')} to an earlier row with the same label")
    return _to_counts(values, x, y, rows)


def _read(rows: Records, keys: list[int]) -> pd.DataFrame:
    """The numbers to the right of the columns `keys`, which become the index."""
    numbers, first, blocks = NumberReader(rows, weights=True), max(keys, default=-1) + 1, list[Any]()
    names = [rows.names[key] if rows.request.header else "" for key in keys] or [""]
    header = rows.names[first:] if rows.request.header else numbered(len(rows.names) - first)
    for frame in rows.matrix_chunks():
        if not (cells := frame.iloc[:, first:]).empty:
            if not blocks:
                _refuse_more_labels(rows, cells, first)
            labels = [mapped(frame[key], str) for key in keys] or [frame.index]
            index = pd.MultiIndex.from_arrays(labels, names=[name or "row" for name in names])
            blocks.append(pd.DataFrame(numbers.read(cells), index, header))
    return pd.concat(blocks or [pd.DataFrame()])


def _labels(texts: pd.Series, values: np.ndarray, axis: int, is_checked: bool, rows: Records) -> pd.Series:
    """Those of the rows (`axis` 0) or of the columns (1), with "" for one that is missing."""
    if is_checked and (nameless := (texts == "").sum()) and not (axis and rows.request.skip_rows == 0):
        raise ValueError(
            f"no label stands beside {plural(nameless, LINES[axis])} of numbers. {_ONE_HEADER}. "
            f"{_NAMELESS[axis]}; to number them, add --as-labels {LINES[axis]}"
        )
    labels = pd.Series([text or f"{LINES[axis]} {at}" for at, text in enumerate(texts, 1)], name=texts.name)
    labels = labels.mask(labels.isin(rows.request.missing), "")
    if not is_checked:
        return labels
    ambiguity.check_measurements(labels, values, replace(rows.request, note=quiet))
    cells = partial(Counts.of_table, values.T if axis else values, Labels())
    return ambiguity.tidied(labels, np.count_nonzero(values, 1 - axis), cells, rows.request)


def _to_counts(values: np.ndarray, x: list[pd.Series], y: pd.Series, rows: Records) -> Counts:
    """The labels keep the file's order."""
    kept = np.all([part != "" for part in x], 0)
    table = values[np.ix_(kept, y != "")]
    if not table.size:
        raise ValueError("every row or every column is marked as missing")
    if table.size < values.size:
        rows.note(f"left out a weight of {values.sum() - table.sum():,.6g} under missing labels")
    across, down = np.nonzero(table.T)
    inputs = joined([factor(part[kept], lambda _: 0) for part in x]).take(down)
    target = factor(y[y != ""], lambda _: 0).take(across)
    names = Labels(x_names=tuple(part.name for part in x), y_names=(y.name,))
    counts = Counts.of_factors(inputs, target, None, table[down, across], names)
    return replace(counts, weight_kind="counts" if are_counts(table) else "law")


def _are_words(cells: pd.Series) -> bool:
    texts = [text for text in map(clean, cells.head(100)) if text]
    words = [text for text in texts if any(map(str.isalpha, text)) and math.isnan(any_number(text))]
    return 2 * (len(words) - words.count("NA")) > len(texts)


def _refuse_more_labels(rows: Records, cells: pd.DataFrame, first: int) -> None:
    if _are_words(cells.iloc[:, 0]) and not set(cells.iloc[:, 0]) & set(rows.request.missing):
        names = shlex.join(filter(None, rows.names[: first + 1]))
        advice = f"name them all with --x {names}" if rows.names[first] else "give each a name"
        raise ValueError(
            f"column {first + 1} holds labels too. If several columns label the rows, {advice}; if each row "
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
    if not rows.request.header:
        return [] if is_numeric else [0]
    if all(math.isfinite(any_number(name)) for name in rows.names):
        raise ValueError("the first row holds only numbers; if the matrix has no labels, add --no-header")
    words = [at for at in frame.columns[1:] if _are_words(frame[at][~frame[at].isin(rows.request.missing)])]
    if words and words[0] > 1:
        raise ValueError(
            f"column {quoted(rows.names[words[0]])} holds text, not counts. If it labels the rows, move it "
            "to the front; otherwise remove it"
        )
    others = [other for other in rows.names[1:] if not may_say_total(other)]
    if not (name and texts) or np.isnan(numbers).any() or KEY.fullmatch(name) or all(map(is_number, others)):
        return [0]
    rises = np.diff(frame.map(any_number).to_numpy(float), axis=0)
    alone_rises = len(texts) > 3 and np.flatnonzero((rises > 0).all(0) | (rises < 0).all(0)).tolist() == [0]
    is_run = crosstab.runs_like_labels(numbers) and (len(texts) > 2 or min(numbers) in (0, 1))
    if is_run or (alone_rises and rises[0, 0] > 0):
        return [0]
    raise ValueError(
        f"the numbers in column {quoted(name)} may be counts, or labels of the rows. If they are labels, add "
        f"--x {shlex.quote(name)}; if they are counts, add --no-header --skip-rows {frame.index[0] - 1}"
    )


def _without_margins(frame: pd.DataFrame, axes: list[int], rows: Records) -> pd.DataFrame:
    """Totals may or may not include the rows and columns that --missing names."""
    down, across = ([label_text(label) not in rows.request.missing for label in axis] for axis in frame.axes)
    wanted = frame.loc[down, across]
    for table in (frame, wanted) if wanted.size else (frame,):
        try:
            table = crosstab.without_margins(table, axes, (notes := list[str]()).append)
        except crosstab.LabelsAsCounts as error:
            keys = shlex.join([*filter(None, rows.names[:1]), error.labels[0]])
            cause = f"{error}. If it is, add --x {keys}; to count it, add --as-labels column"
        except crosstab.AmbiguousLabels as error:
            cause = f"{error}. {ambiguity.advice(error.labels, LINES[error.axis])}"
        else:
            for message in notes:
                rows.note(message)
            return table
    raise ValueError(cause)
