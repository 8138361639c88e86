"""Counting labelled samples, on the host."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from ibjax.bottleneck.model.chance import are_counts, chance_doubt
from ibjax.bottleneck.model.labels import Labels, aligned
from ibjax.labelled.bins import refuse_measurements
from ibjax.labelled.coding import Factor, as_frame, factor, joined
from ibjax.numerics.checks import as_masses, is_traced
from ibjax.numerics.frames import as_pandas


class Coded(NamedTuple):
    """One entry for each observed label: a sample gives one for each of its tasks."""

    sample: np.ndarray
    cell: tuple[np.ndarray, np.ndarray, np.ndarray]
    task: np.ndarray
    shape: tuple[int, int, int]
    labels: Labels
    n_samples: int
    n_tasks: int | None
    """None unless y has a column for each task."""


def code_weighed(x: Any, y: Any, z: Any, sample_weight: Any, joint_y: bool = False) -> tuple[Coded, Any]:
    """The coded samples, and their checked weights [n]."""
    x, y, z, sample_weight = aligned(x=x, y=y, z=z, sample_weight=sample_weight)
    if sample_weight is None:
        coded = code_samples(x, y, z, None, joint_y)
        return coded, np.ones(coded.n_samples, int)
    weights = as_masses("sample_weight", sample_weight, 1)
    # Weights that count no samples describe a law, on any grid.
    n_weighed = np.inf if is_traced(weights) or not are_counts(weights) else float(weights.sum(dtype=float))
    coded = code_samples(x, y, z, n_weighed, joint_y)
    if len(weights) != coded.n_samples:
        raise ValueError(f"lengths differ: sample_weight has {len(weights)}, x has {coded.n_samples}")
    return coded, weights


def doubt_of(coded: Coded, weights: Any) -> str | None:
    """What to say of these samples, if chance explains much of their table."""
    if is_traced(weights) or not are_counts(weights):
        return None
    return chance_doubt(weights[coded.sample].astype(float), coded.cell, weights.sum(dtype=float))


def code_labels(name: str, values: Any) -> tuple[np.ndarray, tuple[Hashable, ...]]:
    """Of one variable that is never missing."""
    frame = as_frame(name, as_pandas(values))
    return _code_columns(name, frame, len(frame))


def code_samples(x: Any, y: Any, z: Any, n_weighed: float | None = None, joint_y: bool = False) -> Coded:
    """Number the labels of each variable, in sorted order where they can be sorted.

    The samples follow the index of the first pandas argument. Measurements are refused if they seldom repeat
    among the samples, which are `n_weighed` where a row stands for several.
    """
    x, y, z = map(as_pandas, aligned(x=x, y=y, z=z))
    frames = {
        name: as_frame(name, value) for name, value in {"x": x, "y": y, "z": z}.items() if value is not None
    }
    if x is None or y is None:
        raise ValueError("x and y are both needed")
    lengths = {name: len(frame) for name, frame in frames.items()}
    if len(set(lengths.values())) > 1:
        raise ValueError(
            f"the samples' lengths differ: {', '.join(f'{k} has {n}' for k, n in lengths.items())}"
        )
    n_samples, n_tasks = frames["y"].shape
    has_tasks = (
        np.ndim(y) == 2 if hasattr(y, "ndim") else isinstance(next(iter(y)), list | tuple | np.ndarray)
    )

    n_seen = n_samples if n_weighed is None else n_weighed
    x_codes, x_labels = _code_columns("x", frames["x"], n_seen)
    if joint_y:
        (y_codes, y_labels), n_tasks, has_tasks = _code_columns("y", frames["y"], n_seen), 1, False
    else:
        targets = frames["y"].astype(object).to_numpy().ravel() if n_tasks > 1 else frames["y"].iloc[:, 0]
        y_codes, y_labels = _code("y", targets, n_seen * n_tasks)
    if not y_labels:
        raise ValueError("y has no label: every entry is missing")
    sample, task = np.divmod(np.flatnonzero(y_codes >= 0), n_tasks)
    z_codes, z_labels = (
        _code_columns("z", frames["z"], n_seen) if "z" in frames else (np.zeros(n_samples, int), None)
    )
    side, n_sides = z_codes[sample], len(z_labels or [0])
    names = {name: _column_names(frame) for name, frame in frames.items()}
    if joint_y and names["y"]:
        names["y"] = ("+".join(names["y"]),)
    z_names = names.get("z", ())
    if has_tasks:
        tasks = tuple(frames["y"].columns)
        z_labels = tasks if z_labels is None else tuple((name, value) for name in tasks for value in z_labels)
    labels = Labels(x_labels, y_labels, z_labels, names["x"], names["y"], z_names)
    cell = (x_codes[sample], y_codes[y_codes >= 0], task * n_sides + side)
    shape = (len(x_labels), len(y_labels), n_tasks * n_sides)
    return Coded(sample, cell, task, shape, labels, n_samples, n_tasks if has_tasks else None)


def _column_names(frame: Any) -> tuple[str, ...]:
    return tuple(frame.columns) if all(isinstance(name, str) for name in frame.columns) else ()


def _code(name: str, values: Any, n_seen: float) -> Factor:
    coded = factor(values)
    if values.dtype.name != "category":
        refuse_measurements(name, coded.labels, n_seen)
    return coded


def _code_columns(name: str, frame: Any, n_seen: float) -> tuple[np.ndarray, tuple[Hashable, ...]]:
    coded = [_code(name, column, n_seen) for _, column in frame.items()]
    codes = np.stack([codes for codes, _ in coded], axis=1)
    if codes.min() < 0:
        row = int(np.argmax((codes < 0).any(1)))
        raise ValueError(
            f"{name}[{row}] is missing (None, NaN or masked); drop that sample or give it a label"
        )
    return joined(coded)
