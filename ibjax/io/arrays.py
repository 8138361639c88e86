"""Tables in NumPy's .npy and .npz files, dense or as SciPy saves sparse ones."""

import math
import zipfile
from pathlib import Path

import numpy as np

from ibjax.io import limits
from ibjax.io.binary import reading_as, stored_shape
from ibjax.io.counts import Counts
from ibjax.io.labels import listing, quoted
from ibjax.io.saved import HEADER


def count_array(path: Path, name: str | None) -> Counts:
    """Read an [X,Y] or [X,Y,Z] array. `name` chooses among the arrays of an .npz file."""
    if path.suffix.lower() == ".npy":
        with reading_as("an array of numbers in NumPy's format"):
            # Mapped, so that the size is known before anything is read.
            array = np.lib.format.open_memmap(path, mode="r")
        return _dense(array)
    with reading_as("an .npz archive"), zipfile.ZipFile(path) as archive:
        members = [member for member in archive.namelist() if member.endswith(".npy")]
        is_solution = HEADER in archive.namelist()
        shapes = {member.removesuffix(".npy"): stored_shape(archive, member) for member in members}
    if is_solution:
        raise ValueError("this is a saved solution, not a table; `ibjax show` and `ibjax encode` read it")
    if name is None and {"format", "shape", "data"} <= shapes.keys():
        limits.check_cells(math.prod(shapes["data"]), "the sparse table", 16)
        return _sparse(path)
    tables = [known for known, shape in shapes.items() if len(shape) in (2, 3)]
    if name is None and len(tables) == 1:
        name = tables[0]
    if name not in shapes:
        cause = "choose an array with --array" if name is None else f"there is no array {quoted(name)}"
        raise ValueError(f"{cause}; those with 2 or 3 axes are: {listing(tables) or 'none'}")
    limits.check_cells(math.prod(shapes[name]), "the array")
    with reading_as("an array of numbers in NumPy's format"), np.load(path) as arrays:
        array = arrays[name]
    return _dense(array)


def _dense(array: np.ndarray) -> Counts:
    _check(array.shape, array.dtype)
    limits.check_cells(array.size, "the array")
    indices = np.nonzero(array)
    return _counts(array.shape, indices, array[indices])


def _sparse(path: Path) -> Counts:
    from scipy.sparse import load_npz

    with reading_as("a sparse array in SciPy's format"):
        stored = load_npz(path)
        if hasattr(stored, "check_format"):
            stored.check_format(full_check=True)
        table = stored.tocoo()
    _check(table.shape, table.dtype)
    return _counts(table.shape, table.coords, table.data)


def _check(shape: tuple[int, ...], dtype: np.dtype) -> None:
    if len(shape) not in (2, 3):
        raise ValueError(f"the array has shape {shape}, but a table is [X,Y] or [X,Y,Z]")
    if dtype.kind not in "biuf":
        raise ValueError(f"the array holds {dtype}, but a table holds counts or probabilities")


def _counts(shape: tuple[int, ...], indices: tuple[np.ndarray, ...], values: np.ndarray) -> Counts:
    weights = np.asarray(values, dtype=float)
    bad = ~np.isfinite(weights) | (weights < 0)
    if bad.any():
        cell = [int(index[bad.argmax()]) for index in indices]
        raise ValueError(f"cell {cell} is {weights[bad.argmax()]}, but counts are finite and not negative")
    return Counts.from_cells(shape, indices, weights, {})
