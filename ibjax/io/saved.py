"""Saved solutions, in the format of docs/files.md; and writing a file so that it is whole or untouched."""

import importlib
import json
import math
import os
import re
import secrets
import shutil
import zipfile
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import fields
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from functools import partial
from operator import attrgetter, methodcaller
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple
from uuid import UUID

import jax
import numpy as np

from ibjax.bottleneck.model.estimated import FIGURES, Estimate
from ibjax.bottleneck.model.labels import Labels
from ibjax.bottleneck.model.solution import Solution
from ibjax.io.limits import Refusal, check_saved, naming, reading_as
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
_pandas = partial(importlib.import_module, "pandas")
# For each tag, which is the name of a label's class: how it is written, and how it is read.
_TAGS: dict[str, tuple[Callable, Callable]] = {
    "float": (str, float),
    "bytes": (bytes.hex, bytes.fromhex),
    "decimal": (str, Decimal),
    "fraction": (str, Fraction),
    "uuid": (str, UUID),
    "datetime": (str, lambda text: _pandas().NaT if text == "NaT" else datetime.fromisoformat(text)),
    "date": (str, date.fromisoformat),
    "time": (str, time.fromisoformat),
    "timedelta": (lambda span: (span.days, span.seconds, span.microseconds), lambda parts: timedelta(*parts)),
    "set": (tuple, frozenset),
    "datetime64": (str, np.datetime64),
    "timestamp": (methodcaller("isoformat"), lambda text: _pandas().Timestamp(text)),
    "interval": (attrgetter("left", "right", "closed"), lambda parts: _pandas().Interval(*parts)),
    "period": (lambda period: (str(period), period.freqstr), lambda parts: _pandas().Period(*parts)),
}
_TAGGED_MODULES = ("builtins", "decimal", "fractions", "uuid", "datetime", "numpy", "pandas")


class FileKind(NamedTuple):
    """Its name in a message, and a pattern for how such a file begins, or that `member` of its archive."""

    name: str
    start: bytes
    member: str | None = None

    def is_at(self, path: str | os.PathLike) -> bool:
        with suppress(ValueError), reading_as(self.name), Path(path).open("rb") as file:
            stream = zipfile.ZipFile(file).open(self.member) if self.member else file  # noqa: SIM115
            return bool(re.match(self.start, stream.read(4096), re.DOTALL))
        return False

    def check_replaceable(self, path: str | os.PathLike) -> None:
        """Refuse a path at which there is anything but an empty file or one of this kind."""
        if os.path.exists(path) and not os.path.isfile(path):
            raise ValueError(f"cannot write to {path}: it is a folder or a device, not a file")
        if os.path.exists(path) and os.path.getsize(path) and not self.is_at(path):
            raise ValueError(
                f"{path} exists and is not {self.name}, so it is not replaced; choose another name, or "
                "delete it first"
            )


_ESTIMATE_MARK = ESTIMATE_FORMAT.encode("utf-32-le")
ESTIMATE_FILE = FileKind("an estimate saved by ibjax", b".*" + _ESTIMATE_MARK, "format.npy")
SOLUTION_FILE = FileKind("a solution saved by ibjax", f'.*"{FORMAT}"'.encode(), HEADER)


@contextmanager
def replacing(path: str | os.PathLike, kind: FileKind) -> Iterator[BinaryIO]:
    """Write to a hidden file beside `path`, which takes its place only once it is complete and on disk."""
    kind.check_replaceable(path)
    target = Path(os.path.realpath(path))
    partial = target.with_name(f".ibjax-{secrets.token_hex(6)}.partial")
    try:
        with partial.open("xb") as stream:
            if target.exists():
                shutil.copymode(target, partial)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(target)
    except OSError as error:
        error.filename, error.filename2 = os.fspath(path), None
        raise
    finally:
        partial.unlink(missing_ok=True)


class Saved(NamedTuple):
    """A file's content. The command line adds the held-out risk of each point."""

    solution: Solution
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
    if ESTIMATE_FILE.is_at(path):
        with naming(os.fspath(path)), reading_as(ESTIMATE_FILE.name), zipfile.ZipFile(path) as archive:
            _check_version(read_member(archive, "version"))
            figures = {name: read_member(archive, name) for name in FIGURES}
            return Estimate(**figures, level=float(read_member(archive, "level")))
    solution = read_saved(path).solution
    fits = jax.dtypes.canonicalize_dtype(solution.rate.dtype) == solution.rate.dtype
    return jax.device_put(solution) if fits else solution


def write_saved(path: str | os.PathLike, saved: Saved) -> None:
    solution = saved.solution
    labels = {field.name: _to_json(getattr(solution.labels, field.name)) for field in fields(Labels)}
    found = {name: getattr(solution, name, None) for name in ARRAYS if name not in PER_CLUSTER}
    found["held_out_risk"] = saved.held_out_risk
    arrays = {name: np.asarray(array) for name, array in found.items() if array is not None}
    # A sweep's encoders and decoders are made on demand, and all together they may not fit in memory.
    points = arrays["lam"].shape
    shapes = (*points, solution._n_rows, solution.cluster_mass.shape[-1]), solution._decoder.shape
    check_saved(sum(map(math.prod, shapes)) + sum(array.size for array in arrays.values()))
    on_host = jax.device_get(solution)
    arrays |= _shared_row_mass(np.asarray(solution._masses_of_rows()))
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


def _shared_row_mass(row_mass: np.ndarray) -> dict[str, np.ndarray]:
    """The p(x) of all the points. The format holds just one, so a batch of different tables gets none."""
    rows = row_mass.reshape(-1, row_mass.shape[-1])
    rows = rows[np.isfinite(rows).all(1)]
    return {"row_mass": rows[0]} if len(rows) and np.allclose(rows, rows[0], atol=0) else {}


def _write_array(archive: zipfile.ZipFile, name: str, shape: tuple, dtype: np.dtype, parts: Iterable) -> None:
    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
        header = {"descr": dtype.str, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(member, header)
        for part in parts:
            member.write(np.asarray(part, dtype).tobytes())


def read_saved(path: str | os.PathLike) -> Saved:
    """The file's content, in NumPy arrays."""
    with naming(os.fspath(path)), reading_as(SOLUTION_FILE.name), zipfile.ZipFile(path) as archive:
        header = json.loads(archive.read(HEADER))
        if header["format"] != FORMAT or not header["version"] >= 1:
            raise ValueError("its header names another format")
        _check_version(header["version"])
        # The list in the header exposes a damaged name, which would otherwise drop an optional array.
        stand_ins = {name: array_header(archive, name) for name in header["arrays"]}
        check_saved(sum(array.size for array in stand_ins.values()))
        labels = Labels(**{name: _from_json(value) for name, value in header["labels"].items()})  # type: ignore[arg-type]
        _check_shapes(stand_ins, labels)
        arrays: Any = {"_" * (name in PER_CLUSTER) + name: read_member(archive, name) for name in stand_ins}
        risk, history, row_mass = (
            arrays.pop(name, None) for name in ("held_out_risk", "history", "row_mass")
        )
        if row_mass is not None:
            row_mass = np.broadcast_to(row_mass.astype(arrays["rate"].dtype), arrays["_encoder"].shape[:-1])
        return Saved(Solution(**arrays, history=history, labels=labels, _row_mass=row_mass), risk)


def _check_version(version: Any) -> None:
    if version > VERSION:
        raise Refusal(f"it has format version {version}, which is newer than this ibjax's {VERSION}; upgrade")


def array_header(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    """A stand-in with the shape and dtype of an array in an .npz archive, from its header alone."""
    with archive.open(f"{name}.npy") as stream:
        major, _ = np.lib.format.read_magic(stream)
        shape, _, dtype = getattr(np.lib.format, f"read_array_header_{min(major, 2)}_0")(stream)
    return np.broadcast_to(np.zeros((), dtype if dtype.itemsize <= 64 else dtype.kind + "1"), shape)


def read_member(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    # NumPy would make room for all that a header claims. Deflate packs at most 1,032 bytes into one.
    stored = archive.getinfo(f"{name}.npy")
    if array_header(archive, name).nbytes > min(stored.file_size, 1032 * stored.compress_size):
        raise ValueError(f"{name} is shorter than its shape")
    with archive.open(stored) as member:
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


def _to_json(label: Any) -> Any:
    """Text, numbers, booleans and None stand for themselves, a tuple is a list, and the rest are tagged.

    >>> _to_json(("007", 7, date(2024, 2, 1)))
    ['007', 7, {'date': '2024-02-01'}]
    """
    label = label.item() if isinstance(label, np.generic) and not isinstance(label, np.datetime64) else label
    if label is None or isinstance(label, str | int) or (isinstance(label, float) and math.isfinite(label)):
        return label
    if isinstance(label, tuple):
        return [*map(_to_json, label)]
    for kind in type(label).__mro__:
        tag = kind.__name__.lower().removeprefix("frozen")
        if tag in _TAGS and kind.__module__.partition(".")[0] in _TAGGED_MODULES:
            return {tag: _to_json(_TAGS[tag][0](label))}
    raise ValueError(
        f"the label {label!r} is a {type(label).__name__}, which cannot be saved; "
        "use text, numbers, dates or tuples of them"
    )


def _from_json(value: Any) -> Hashable:
    if isinstance(value, list):
        return tuple(map(_from_json, value))
    if isinstance(value, dict):
        ((tag, content),) = value.items()
        return _TAGS[tag][1](_from_json(content))
    return value
