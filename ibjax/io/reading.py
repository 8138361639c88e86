"""From a file of any supported kind to counts, or to a matrix of costs."""

import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from ibjax.bottleneck.model.counts import Counts
from ibjax.io import arrays, typed
from ibjax.io.delimited import delimited_rows
from ibjax.io.labels import any_number, clean, listing, plural, quoted
from ibjax.io.limits import naming
from ibjax.io.long_form import count_long_form
from ibjax.io.matrix import count_matrix
from ibjax.io.numbers import NumberReader
from ibjax.io.request import Request
from ibjax.io.rows import Records, numbered

_READERS = {
    **dict.fromkeys((".xlsx", ".xlsm"), typed.excel_rows),
    **dict.fromkeys((".parquet", ".pq"), typed.parquet_rows),
    ".dta": typed.stata_rows,
    ".arff": typed.arff_rows,
}
_UNREAD = ".xls .xlsb .ods .numbers .zip .json .jsonl .npy .npz .mat .sav .rds .rdata .rda .feather .h5 .pkl"
_FORBIDDEN = {"inf", "+inf", "infinity", "+infinity", "∞"}


@contextmanager
def open_rows(file: str | Path, request: Request) -> Iterator[Records]:
    """Open a table, or standard input for "-"."""
    path = Path(file)
    suffix = path.suffix.lower()
    if suffix in _UNREAD.split():
        raise ValueError(f"rows cannot be read from a {suffix} file; save the table as .csv or .xlsx")
    if file == "-" and (sys.stdin is None or sys.stdin.isatty()):
        raise ValueError("nothing is piped in; give a file's name in place of -")
    with ExitStack() as stack:
        if file == "-" or not path.is_file():
            # A pipe can be read only once, and the rows are read more than once.
            pipe = sys.stdin.buffer if file == "-" else stack.enter_context(path.open("rb"))
            path = Path(stack.enter_context(tempfile.TemporaryDirectory())) / f"input{suffix}"
            with path.open("wb") as copy:
                shutil.copyfileobj(pipe, copy)
        yield _READERS.get(suffix, delimited_rows)(path, request)


def read_counts(file: str | Path, request: Request) -> Counts:
    """Count a file, or standard input for "-". Bad input raises ValueError."""
    is_array = Path(file).suffix.lower() in arrays.SUFFIXES
    with naming(file):
        if request.matrix and (request.columns[len(request.x) * (not is_array) :] or request.bins):
            raise ValueError(
                f"a matrix has X down and Y across, so {'--x, ' * is_array}--y, --z, --weight and --bins "
                "do not apply"
            )
        array = arrays.read_array(Path(file), request.sheet) if is_array else None
        if not is_array:
            with open_rows(file, request) as rows:
                counts = (count_matrix if request.matrix else count_long_form)(rows)
        elif not request.columns:
            counts = arrays.count_array(array, request.matrix)
        elif isinstance(array, np.ndarray) and array.ndim == 2:
            counts = count_long_form(typed.frame_rows(pd.DataFrame(array), replace(request, header=False)))
        else:
            raise ValueError("only a dense array with two axes has columns to name; leave out --x and --y")
        if not counts.weights.any():
            raise ValueError("every count is zero")
        if not counts.weights.max() < sys.float_info.max / counts.y.size:
            raise ValueError("the weights are too large to add up; scale them down")
    return counts


def read_costs(file: str, labels: Sequence[str], request: Request) -> tuple[np.ndarray, list[str]]:
    """A matrix of losses or costs with its rows in the order of `labels`, and the names of its columns."""
    with naming(file):
        costs, own, names = _costs(file, request)
        if own is None and len(costs) != len(labels):
            raise ValueError(f"it has {plural(len(costs), 'row')}, but needs one each for {listing(labels)}")
        if own is None:
            request.note(f"{file} has no labels, so its rows are taken in the order {listing(labels)}")
            return costs, names
        if not own.is_unique:
            raise ValueError(f"more than one row is labelled {quoted(own[own.duplicated()][0])}")
        if missing := [label for label in labels if label not in own]:
            raise ValueError(f"it has no row for {listing(missing)}; below its header it has {listing(own)}")
        return costs[own.get_indexer(labels)], names


def _costs(file: str, request: Request) -> tuple[np.ndarray, pd.Index | None, list[str]]:
    """The file has a header and a first column of labels, or else it holds numbers only."""
    if Path(file).suffix.lower() == ".npy":
        costs = np.array(np.atleast_2d(arrays.read_npy(file, (1, 2)).T).T, float)
        return costs, None, [*map(str, range(costs.shape[1]))]
    with open_rows(file, replace(request, matrix=True)) as rows:
        names = [name for name in rows.names if name and name.casefold() not in _FORBIDDEN]
        if request.header and rows.names[0] and np.isfinite([*map(any_number, names)]).all():
            return _costs(file, replace(request, header=False))
        cells = pd.concat([pd.DataFrame(), *(frame.map(clean) for frame in rows.matrix_chunks())])
    if cells.empty:
        raise ValueError("it has no numbers below its header")
    # A single column under a title has no labels, and a trailing separator makes no column.
    cells = cells.loc[:, (cells != "").any()]
    labels = pd.Index(cells.pop(cells.columns[0])) if request.header and cells.shape[1] > 1 else None
    forbidden = cells.map(lambda text: text.casefold() in _FORBIDDEN)
    costs = np.where(forbidden, np.inf, NumberReader(rows).read(cells.mask(forbidden, "0")))
    if np.isnan(costs).any():
        raise ValueError(f"{rows.place(cells, np.isnan(costs))} is empty; write a number, or inf to forbid")
    names = [rows.names[column] for column in cells.columns] if request.header else numbered(cells.shape[1])
    return costs, labels, names
