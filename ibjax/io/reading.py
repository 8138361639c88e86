"""From a file of any supported kind to counts, or to a matrix of costs."""

import math
import shutil
import sys
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ibjax.bottleneck.model.counts import Counts
from ibjax.bottleneck.model.labels import Labels
from ibjax.io import typed
from ibjax.io.delimited import delimited_rows
from ibjax.io.limits import Refusal, check_cells, check_labels, naming, reading_as
from ibjax.io.long_form import count_long_form
from ibjax.io.matrix import count_matrix
from ibjax.io.request import Request
from ibjax.io.rows import NumberReader, Records
from ibjax.io.saved import HEADER, array_header, read_member
from ibjax.labelled.text import any_number, clean, listing, numbered, plural, quoted

_READERS = {
    **dict.fromkeys((".xlsx", ".xlsm"), typed.excel_rows),
    **dict.fromkeys((".parquet", ".pq"), typed.parquet_rows),
    ".dta": typed.stata_rows,
    ".arff": typed.arff_rows,
}
_UNREAD = ".xls .xlsb .ods .numbers .zip .json .jsonl .npy .npz .mat .sav .rds .rdata .rda .feather .h5 .pkl"
_FORBIDDEN = {"inf", "+inf", "infinity", "+infinity", "∞"}
_ARRAYS = {
    ".npy": "an array of numbers in NumPy's format",
    ".npz": "an .npz archive of numbers",
    ".mat": "a MATLAB file of version 7 or earlier; in MATLAB, save it with -v7",
}
_MOST_COLUMNS, _LEAST_SAMPLES = 4, 20
"""Samples have a column for each of x, y, z and a weight at most, and enough rows for codes to repeat."""


@contextmanager
def open_rows(file: str | Path, request: Request) -> Iterator[Records]:
    """Open a table, or standard input for "-"."""
    path = Path(file)
    suffix = path.suffix.lower()
    if suffix in _UNREAD.split():
        raise ValueError(f"rows cannot be read from a {suffix} file; save the table as .csv or .xlsx")
    if file == "-" and (sys.stdin is None or sys.stdin.isatty()):
        raise ValueError("nothing is piped in; give a file's name in place of -")
    if is_dataset := file != "-" and any(any(path.glob(part)) for part in ("*.parquet", "*=*/")):
        suffix = ".parquet"
    with ExitStack() as stack:
        if file == "-" or not (is_dataset or path.is_file()):
            # A pipe can be read only once, and the rows are read more than once.
            pipe = sys.stdin.buffer if file == "-" else stack.enter_context(path.open("rb"))
            path = Path(stack.enter_context(tempfile.TemporaryDirectory())) / f"input{suffix}"
            with path.open("wb") as copy:
                shutil.copyfileobj(pipe, copy)
        yield _READERS.get(suffix, delimited_rows)(path, request)


def read_counts(file: str | Path, request: Request) -> Counts:
    """Count a file, or standard input for "-". Bad input raises ValueError."""
    is_array = Path(file).suffix.lower() in _ARRAYS
    with naming(file):
        if request.matrix and (request.columns[len(request.x) * (not is_array) :] or request.bins):
            raise ValueError(
                f"a matrix has X down and Y across, so {'--x, ' * is_array}--y, --z, --weight and --bins "
                "do not apply"
            )
        if is_array:
            counts = _count_array(_read_array(Path(file), request.sheet), request)
        else:
            with open_rows(file, request) as rows:
                counts = (count_matrix if request.matrix else count_long_form)(rows)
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
        costs = np.array(np.atleast_2d(_read_array(Path(file), None, (1, 2)).T).T, float)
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


def _read_array(path: Path, name: str | None, ranks: tuple[int, ...] = (2, 3)) -> Any:
    """An array, dense or in COO form, whose size is checked before it is read. `name` chooses one of many."""
    with reading_as(_ARRAYS[suffix := path.suffix.lower()]):
        if suffix == ".npy":
            return _checked(np.lib.format.open_memmap(path, mode="r"), ranks)
        return _checked((_from_npz if suffix == ".npz" else _from_matlab)(path, name))


def _from_npz(path: Path, name: str | None) -> Any:
    from scipy.sparse import load_npz

    with zipfile.ZipFile(path) as archive:
        if HEADER in archive.namelist():
            raise Refusal("this is a saved solution, not a table; `ibjax show` and `ibjax encode` read it")
        names = [member.removesuffix(".npy") for member in archive.namelist() if member.endswith(".npy")]
        arrays = {key: array_header(archive, key) for key in names}
        if name is not None or not {"format", "shape", "data"} <= arrays.keys():
            _checked(arrays[name := _chosen({key: array.shape for key, array in arrays.items()}, name)])
            return read_member(archive, name)
        check_cells(max(array.size for array in arrays.values()) // 3, "the sparse table", 48)
        for key, own in arrays.items():
            if own.dtype.kind not in "biuf" and (own.ndim or archive.getinfo(f"{key}.npy").file_size > 999):
                raise Refusal("the sparse array holds text, but a table holds counts or probabilities")
    if hasattr(stored := load_npz(path), "check_format"):
        stored.check_format(full_check=True)
    return stored.tocoo()


def _from_matlab(path: Path, name: str | None) -> Any:
    from scipy.io import loadmat, whosmat

    with path.open("rb") as stream:
        found = {key: own for key, *own in whosmat(stream) if own[1] not in ("char", "cell", "struct")}
        shape, kind = found[name := _chosen({key: own[0] for key, own in found.items()}, name)]
        check_cells(math.prod(shape) * (kind != "sparse"), "the array")
        array = loadmat(stream, variable_names=[name])[name]
    return array if isinstance(array, np.ndarray) else array.tocoo()


def _chosen(shapes: dict[str, tuple], name: str | None) -> str:
    tables = [known for known, shape in shapes.items() if len(shape) in (2, 3)]
    # MATLAB stores a number or a vector as a matrix.
    likely = [known for known in tables if min(shapes[known][:2]) > 1] or tables
    if name is None and len(likely) == 1:
        return likely[0]
    if name not in shapes:
        cause = "choose an array with --array" if name is None else f"there is no array {quoted(name)}"
        raise Refusal(f"{cause}; those with 2 or 3 axes are: {listing(tables) or 'none'}")
    return name


def _count_array(array: Any, request: Request) -> Counts:
    """A table; or samples, if columns are named. What only looks like samples needs --matrix."""
    is_flat = isinstance(array, np.ndarray) and array.ndim == 2
    if request.columns and not is_flat:
        raise ValueError("only a dense array with two axes has columns to name; leave out --x and --y")
    if request.columns:
        return count_long_form(typed.frame_rows(pd.DataFrame(array), replace(request, header=False)))
    is_long = is_flat and 2 <= array.shape[1] <= _MOST_COLUMNS and len(array) >= _LEAST_SAMPLES
    if is_long and not request.matrix and all(map(_looks_like_codes, array.T)):
        raise ValueError(
            f"the array of shape {array.shape} looks like codes, one row a sample. If it is, name its "
            "columns, as in --x 1 --y 2; if it is a table of counts, add --matrix"
        )
    counts = Counts.of_table(array, Labels())
    weights = np.asarray(counts.weights, float)
    if (bad := ~np.isfinite(weights) | (weights < 0)).any():
        cell = [int(axis[bad.argmax()]) for axis in counts.entries()[2][: array.ndim]]
        raise ValueError(f"cell {cell} is {weights[bad.argmax()]}, but counts are finite and not negative")
    return replace(counts, weights=weights)


def _looks_like_codes(column: np.ndarray) -> bool:
    """Whether it runs through a few whole numbers, none of them rare as a large count is."""
    codes, times = np.unique(np.asarray(column[:: max(len(column) // 10_000, 1)], float), return_counts=True)
    return not np.any(codes % 1) and 1 < len(codes) <= times.sum() / 4 and times.min() >= times.mean() / 20


def _checked(array: Any, ranks: tuple[int, ...] = (2, 3)) -> Any:
    if array.ndim not in ranks:
        raise Refusal(f"the array has shape {array.shape}, but needs {ranks[0]} or {ranks[1]} axes")
    if array.dtype.kind not in "biuf":
        raise Refusal(f"the array holds {array.dtype}, but a table holds counts or probabilities")
    check_cells(array.size, "the array")
    # A sparse array's size is that of its stored cells. Its empty rows cost memory too.
    if (longest := max(array.shape[0], math.prod(array.shape[1:]))) > array.size:
        check_labels(longest, "an axis of the array")
    return array
