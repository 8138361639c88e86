"""Tables in NumPy's .npy and .npz files, dense or as SciPy saves sparse ones, and in MATLAB's .mat files."""

import math
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ibjax.bottleneck.model.counts import Counts
from ibjax.bottleneck.model.labels import Labels
from ibjax.io.labels import listing, quoted
from ibjax.io.limits import Refusal, check_cells, check_labels, reading_as
from ibjax.io.saved import HEADER, array_header, read_member

SUFFIXES = (".npy", ".npz", ".mat")
_MOST_COLUMNS, _LEAST_SAMPLES = 4, 20
"""Samples have a column for each of x, y, z and a weight at most, and enough rows for codes to repeat."""


def read_array(path: Path, name: str | None) -> Any:
    """An [X,Y] or [X,Y,Z] array, dense or in COO form. `name` chooses among the arrays of a file."""
    if path.suffix.lower() == ".npy":
        return read_npy(path, (2, 3))
    if path.suffix.lower() == ".mat":
        with reading_as("a MATLAB file of version 7 or earlier; in MATLAB, save it with -v7"):
            return _matlab(path, name)
    with reading_as("an .npz archive of numbers"), zipfile.ZipFile(path) as archive:
        if HEADER in archive.namelist():
            raise Refusal("this is a saved solution, not a table; `ibjax show` and `ibjax encode` read it")
        names = [member.removesuffix(".npy") for member in archive.namelist() if member.endswith(".npy")]
        arrays = {key: array_header(archive, key) for key in names}
        if name is None and {"format", "shape", "data"} <= arrays.keys():
            return _sparse(path, archive, arrays)
        name = _chosen({key: array.shape for key, array in arrays.items()}, name)
        _checked(arrays[name])
        return read_member(archive, name)


def read_npy(path: str | Path, ranks: tuple[int, ...]) -> np.ndarray:
    """Mapped, so that the size is known before anything is read."""
    with reading_as("an array of numbers in NumPy's format"):
        return _checked(np.lib.format.open_memmap(path, mode="r"), ranks)


def _sparse(path: Path, archive: zipfile.ZipFile, arrays: dict[str, np.ndarray]) -> Any:
    from scipy.sparse import load_npz

    check_cells(max(array.size for array in arrays.values()) // 3, "the sparse table", 48)
    for key, array in arrays.items():
        if array.dtype.kind not in "biuf" and (array.ndim or archive.getinfo(f"{key}.npy").file_size > 999):
            raise Refusal("the sparse array holds text, but a table holds counts or probabilities")
    if hasattr(stored := load_npz(path), "check_format"):
        stored.check_format(full_check=True)
    return _checked(stored.tocoo())


def _matlab(path: Path, name: str | None) -> Any:
    from scipy.io import loadmat, whosmat

    with path.open("rb") as stream:
        found = {key: (shape, kind) for key, shape, kind in whosmat(stream)}
        shapes = {
            key: shape for key, (shape, kind) in found.items() if kind not in ("char", "cell", "struct")
        }
        if found[name := _chosen(shapes, name)][1] != "sparse":
            check_cells(math.prod(shapes[name]), "the array")
        array = loadmat(stream, variable_names=[name])[name]
    return _checked(array if isinstance(array, np.ndarray) else array.tocoo())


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


def count_array(array: Any, is_table: bool) -> Counts:
    """Unless it `is_table` for sure, an array that looks like a list of samples is refused."""
    is_long = array.ndim == 2 and 2 <= array.shape[1] <= _MOST_COLUMNS and array.shape[0] >= _LEAST_SAMPLES
    if not is_table and isinstance(array, np.ndarray) and is_long and all(map(_looks_like_codes, array.T)):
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
