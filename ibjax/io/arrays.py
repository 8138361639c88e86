"""Tables in NumPy's .npy and .npz files, dense or as SciPy saves sparse ones, and in MATLAB's .mat files."""

import math
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from ibjax.io import limits
from ibjax.io.binary import check_whole, reading_as, stored_array
from ibjax.io.counts import Counts
from ibjax.io.labels import listing, quoted
from ibjax.io.saved import HEADER

SUFFIXES = (".npy", ".npz", ".mat")
_MOST_SAMPLED_COLUMNS, _LEAST_SAMPLES = 4, 20


def read_array(path: Path, name: str | None) -> Any:
    """An [X,Y] or [X,Y,Z] array, dense or sparse. `name` chooses among the arrays of a file."""
    if path.suffix.lower() == ".mat":
        return _matlab(path, name)
    if path.suffix.lower() == ".npy":
        with reading_as("an array of numbers in NumPy's format"):
            # Mapped, so that the size is known before anything is read.
            array = np.lib.format.open_memmap(path, mode="r")
        return _checked(array)
    with reading_as("an .npz archive"):
        archive = zipfile.ZipFile(path)
    with archive:
        if HEADER in archive.namelist():
            raise ValueError("this is a saved solution, not a table; `ibjax show` and `ibjax encode` read it")
        with reading_as("an .npz archive"):
            members = [member for member in archive.namelist() if member.endswith(".npy")]
            arrays = {member.removesuffix(".npy"): stored_array(archive, member) for member in members}
        if name is None and {"format", "shape", "data"} <= arrays.keys():
            limits.check_cells(max(array.size for array in arrays.values()) // 3, "the sparse table", 48)
            if any(
                array.dtype.kind not in "biuf"
                and (array.ndim or archive.getinfo(f"{key}.npy").file_size > 999)
                for key, array in arrays.items()
            ):
                raise ValueError("the sparse array holds text, but a table holds counts or probabilities")
            return _sparse(path)
        name = _chosen({key: array.shape for key, array in arrays.items()}, name)
        _checked(arrays[name])
        with reading_as("an array of numbers in NumPy's format"), np.load(path) as stored:
            check_whole(archive, f"{name}.npy", arrays[name])
            return stored[name]


def _matlab(path: Path, name: str | None) -> Any:
    from scipy.io import loadmat, whosmat

    kind = "a MATLAB file of version 7 or earlier; in MATLAB, save it with -v7"
    with reading_as(kind), path.open("rb") as stream:
        found = {
            key: (shape, held)
            for key, shape, held in whosmat(stream)
            if held not in ("char", "cell", "struct")
        }
    name = _chosen({key: shape for key, (shape, _) in found.items()}, name)
    if found[name][1] != "sparse":
        limits.check_cells(math.prod(found[name][0]), "the array")
    with reading_as(kind), path.open("rb") as stream:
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
        raise ValueError(f"{cause}; those with 2 or 3 axes are: {listing(tables) or 'none'}")
    return name


def count_array(array: Any, is_table: bool) -> Counts:
    """Unless it `is_table` for sure, an array that looks like a list of samples is refused."""
    if not isinstance(array, np.ndarray):
        return _counts(array.shape, array.coords, array.data)
    if not is_table and _looks_like_samples(array):
        raise ValueError(
            f"the array of shape {array.shape} looks like codes, one row a sample. If it is, name its "
            "columns, as in --x 1 --y 2; if it is a table of counts, add --matrix"
        )
    indices = np.nonzero(array)
    return _counts(array.shape, indices, array[indices])


def _looks_like_samples(array: np.ndarray) -> bool:
    """Whether each of a few columns runs through a few codes, none of them rare as a large count is."""
    if array.ndim != 2 or not 2 <= array.shape[1] <= _MOST_SAMPLED_COLUMNS or len(array) < _LEAST_SAMPLES:
        return False
    for column in np.asarray(array[:: max(len(array) // 10_000, 1)], float).T:
        codes, times = np.unique(column, return_counts=True)
        if (
            np.any(codes % 1)
            or not 1 < len(codes) <= len(column) / 4
            or times.min() < len(column) / len(codes) / 20
        ):
            return False
    return True


def _sparse(path: Path) -> Counts:
    from scipy.sparse import load_npz

    with reading_as("a sparse array in SciPy's format"):
        stored = load_npz(path)
        if hasattr(stored, "check_format"):
            stored.check_format(full_check=True)
        table = stored.tocoo()
    return _checked(table)


def _checked(array: Any) -> Any:
    if array.ndim not in (2, 3):
        raise ValueError(f"the array has shape {array.shape}, but a table is [X,Y] or [X,Y,Z]")
    if array.dtype.kind not in "biuf":
        raise ValueError(f"the array holds {array.dtype}, but a table holds counts or probabilities")
    limits.check_cells(array.size, "the array")
    # A sparse array's size is that of its stored cells. Its empty rows cost memory too.
    if (longest := max(array.shape[0], math.prod(array.shape[1:]))) > array.size:
        limits.check_labels(longest, "an axis of the array")
    return array


def _counts(shape: tuple[int, ...], indices: tuple[np.ndarray, ...], values: np.ndarray) -> Counts:
    weights = np.asarray(values, dtype=float)
    bad = ~np.isfinite(weights) | (weights < 0)
    if bad.any():
        cell = [int(index[bad.argmax()]) for index in indices]
        raise ValueError(f"cell {cell} is {weights[bad.argmax()]}, but counts are finite and not negative")
    return Counts.from_cells(shape, indices, weights, {})
