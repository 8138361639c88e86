"""Saved solutions: a zip of NumPy arrays and one JSON header. docs/files.md describes the format."""

import json
import math
import os
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any, BinaryIO

import jax
import numpy as np

from ibjax.bottleneck.model.estimated import FIGURES, Estimate
from ibjax.bottleneck.model.labels import Labels
from ibjax.bottleneck.model.solution import Solution
from ibjax.io import limits
from ibjax.io.atomic import FileKind, replacing
from ibjax.io.binary import check_whole, reading_as, stored_array
from ibjax.io.label_json import from_json, to_json
from ibjax.numerics.checks import is_traced

FORMAT = "ibjax solution"
ESTIMATE_FORMAT = "ibjax estimate"
VERSION = 1
HEADER = "header.json"
PER_CLUSTER = "encoder", "decoder"

# For each array: its kind of dtype, and its axes after those of the sweep.
ARRAYS = {
    **dict.fromkeys(("lam", "beta", "alpha", "rate", "relevance", "risk", "objective", "gap"), ("f", "")),
    **dict.fromkeys(("status", "steps", "n_active"), ("i", "")),
    **dict.fromkeys(("converged", "limit_binds"), ("b", "")),
    **dict.fromkeys(("task_rate", "task_relevance", "task_risk"), ("f", "z")),
    "cluster_mass": ("f", "u"),
    "encoder": ("f", "xu"),
    "decoder": ("f", "uzy"),
    "history": ("f", "h"),
    "held_out_risk": ("f", ""),
}


def _is_solution(stream: BinaryIO) -> bool:
    try:
        with reading_as(FORMAT), zipfile.ZipFile(stream) as archive, archive.open(HEADER) as header:
            return json.dumps(FORMAT).encode() in header.read(4096)
    except ValueError:
        return False


def _is_estimate(stream: BinaryIO) -> bool:
    try:
        with reading_as(FORMAT), zipfile.ZipFile(stream) as archive, archive.open("format.npy") as member:
            return ESTIMATE_FORMAT.encode("utf-32-le") in member.read(4096)
    except ValueError:
        return False


ESTIMATE_FILE = FileKind("an estimate saved by ibjax", _is_estimate)
SOLUTION_FILE = FileKind("a solution saved by ibjax", _is_solution)


@dataclass(frozen=True)
class Saved:
    """A file's content. The command line adds p(x) [X], and the held-out risk of each point."""

    solution: Solution
    row_mass: np.ndarray | None = None
    held_out_risk: np.ndarray | None = None


def save(path: str | os.PathLike, solution: Solution | Estimate) -> None:
    """Write a solution, a sweep or an `Estimate` to exactly `path`; the usual suffix is .npz.

    It replaces only a saved solution or an empty file, and raises ValueError at any other. If writing fails
    or is killed, the earlier file stays whole. The file holds no pickle.

    >>> import ibjax, pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     ibjax.save(path := pathlib.Path(folder, "bit.npz"), ibjax.solve([[45, 5], [5, 45]], beta=5))
    ...     round(float(ibjax.load(path).relevance), 4)
    0.5306
    """
    if isinstance(solution, Estimate):
        with replacing(path, ESTIMATE_FILE) as stream:
            arrays: dict[str, Any] = {"format": ESTIMATE_FORMAT, "version": VERSION, **vars(solution)}
            np.savez(stream, **arrays)
        return
    if not isinstance(solution, Solution):
        raise ValueError(f"save takes a path and then a Solution, not a {type(solution).__name__}")
    if is_traced(solution):
        raise ValueError("solution is traced; save it outside jit, vmap and grad")
    write_saved(path, Saved(solution))


def load(path: str | os.PathLike) -> Any:
    """Read what `save` or `ibjax curve --save` wrote. A damaged or newer file raises ValueError.

    With x64 off, the arrays of a float64 solution come back as NumPy arrays, so that no digit is lost.
    """
    with open(path, "rb") as stream:
        if _is_estimate(stream):
            return _read_estimate(path)
    solution = read_saved(path).solution
    fits = jax.dtypes.canonicalize_dtype(solution.rate.dtype) == solution.rate.dtype
    return jax.device_put(solution) if fits else solution


def write_saved(path: str | os.PathLike, saved: Saved) -> None:
    solution = saved.solution
    labels = {field.name: to_json(getattr(solution.labels, field.name)) for field in fields(Labels)}
    found = {name: getattr(solution, name, None) for name in ARRAYS if name not in PER_CLUSTER}
    found |= {"row_mass": saved.row_mass, "held_out_risk": saved.held_out_risk}
    arrays = {name: np.asarray(array) for name, array in found.items() if array is not None}
    # A sweep's encoders and decoders are made on demand, and all together they may not fit in memory.
    points = arrays["lam"].shape
    shapes = (*points, solution._n_rows, solution.cluster_mass.shape[-1]), solution._decoder.shape
    limits.check_saved(sum(map(math.prod, shapes)) + sum(array.size for array in arrays.values()))
    on_host = jax.device_get(solution)
    with (
        replacing(path, SOLUTION_FILE) as stream,
        zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        header = {"format": FORMAT, "version": VERSION, "arrays": [*arrays, *PER_CLUSTER], "labels": labels}
        archive.writestr(HEADER, json.dumps(header))
        for name, array in arrays.items():
            _write_array(archive, name, array.shape, array.dtype, [array])
        for name, shape in zip(PER_CLUSTER, shapes, strict=True):
            parts = (getattr(on_host[index] if points else on_host, name) for index in np.ndindex(points))
            _write_array(archive, name, shape, arrays["rate"].dtype, parts)


def _write_array(archive: zipfile.ZipFile, name: str, shape: tuple, dtype: np.dtype, parts: Iterable) -> None:
    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
        np.lib.format.write_array_header_1_0(
            member, {"descr": dtype.str, "fortran_order": False, "shape": shape}
        )
        for part in parts:
            member.write(np.asarray(part, dtype).tobytes())


def read_saved(path: str | os.PathLike) -> Saved:
    """The file's content, in NumPy arrays."""
    try:
        return _read(path)
    except ValueError as error:
        raise ValueError(f"{os.fspath(path)}: {error}") from error


def _read(path: str | os.PathLike) -> Saved:
    kind = SOLUTION_FILE.name
    with reading_as(kind):
        archive = zipfile.ZipFile(path)
    with archive:
        with reading_as(kind):
            header = json.loads(archive.read(HEADER))
            if header["format"] != FORMAT or not header["version"] >= 1:
                raise ValueError("its header names another format")
        if header["version"] > VERSION:
            raise ValueError(
                f"the file has format version {header['version']}, which is newer than this ibjax reads "
                f"(up to {VERSION}); upgrade ibjax"
            )
        with reading_as(kind):
            # The list in the header exposes a damaged name, which would otherwise drop an optional array.
            names = header["arrays"]
            stand_ins = {name: stored_array(archive, f"{name}.npy") for name in names}
        limits.check_saved(sum(array.size for array in stand_ins.values()))
        with reading_as(kind):
            labels = Labels(**{name: from_json(value) for name, value in header["labels"].items()})  # type: ignore[arg-type]
            _check_shapes(stand_ins, labels)
            for name, array in stand_ins.items():
                check_whole(archive, f"{name}.npy", array)
            arrays = {name: _read_array(archive, name) for name in names}
            extras = arrays.pop("row_mass", None), arrays.pop("held_out_risk", None)
            given: dict[str, Any] = {f"_{name}": arrays.pop(name) for name in PER_CLUSTER}
            given |= {"history": None, **arrays}
            return Saved(Solution(**given, labels=labels), *extras)


def _read_estimate(path: str | os.PathLike) -> Estimate:
    with reading_as(ESTIMATE_FILE.name), zipfile.ZipFile(path) as archive:
        for name in (names := (*FIGURES, "level", "version")):
            check_whole(archive, f"{name}.npy", stored_array(archive, f"{name}.npy"))
        *figures, level, version = (_read_array(archive, name) for name in names)
    if version > VERSION:
        raise ValueError(f"{os.fspath(path)} has format version {version}; upgrade ibjax to read it")
    return Estimate(**dict(zip(FIGURES, figures, strict=True)), level=float(level))


def _read_array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    with archive.open(f"{name}.npy") as member:
        array = np.lib.format.read_array(member, allow_pickle=False)
        # The checksum is tested only at the end of the member.
        if member.read(1):
            raise ValueError(f"{name} is longer than its shape")
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _check_shapes(arrays: dict[str, np.ndarray], labels: Labels) -> None:
    points = arrays["lam"].shape
    sizes = {axis: len(values) for axis in "xyz" if (values := getattr(labels, axis)) is not None}
    for name, array in arrays.items():
        kind, axes = ("f", "x") if name == "row_mass" else ARRAYS[name]
        leading = () if name == "row_mass" else points
        own = array.shape[len(leading) :]
        if name == "decoder" and len(own) == 2:
            axes = "uy"
        expected = tuple(sizes.setdefault(axis, size) for axis, size in zip(axes, own, strict=False))
        if array.dtype.kind != kind or len(own) != len(axes) or array.shape != (*leading, *expected):
            raise ValueError(f"{name} is {array.dtype} of shape {array.shape}, which does not fit the rest")
