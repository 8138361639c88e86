"""From labelled samples to a table, on the host. Python, the command line and resampling all count here."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ibjax.bottleneck.model.labels import Labels, aligned, matched
from ibjax.labelled.bins import refuse_measurements
from ibjax.labelled.coding import Factor, as_frame, combinations, factor, joined
from ibjax.numerics.checks import as_masses, float_dtype, is_traced, namespace
from ibjax.numerics.frames import as_pandas
from ibjax.tables.build import Cells, is_sparse, share_of_total, sum_by

NOTABLE_SHARE, NOTABLE_BITS = 0.1, 0.005
"""A bias under this share of the information, or under this many bits, is too small to see in a plot."""
ROWS_A_CELL, ROWS_A_GRID_CELL = 2.5, 10
"""With more rows a cell, whole weights may be a survey's. A table of counts with a few unused columns has
equally many in every cell, as a survey hardly does, and so may have more."""
BOTH_KINDS = (
    'say whether a row is that many samples, with weight_kind="counts", or one sample of that importance, '
    'with weight_kind="survey" (on the command line, --weight-kind)'
)


class SamplingWarning(UserWarning):
    """Chance explains much of a table made from samples, so its curve is too high. See `estimate`."""


@dataclass(frozen=True, eq=False)
class Counts:
    """Row i has the codes `x[i]`, `y[i, task]` and `z[i]`, and the weight `weights[i]`.

    A y of −1 leaves the row out of that task. `shape` is the table's, [X, Y] or [X, Y, Z], where Z is the
    pair of the task and z. Rows of one of the `groups` are not independent; in a sequence these are trials.
    `weight_kind` is as `kind_of_weights` gives it.
    """

    x: np.ndarray
    y: np.ndarray
    z: np.ndarray
    weights: Any
    shape: tuple[int, ...]
    labels: Labels
    task_weights: Any = None
    groups: np.ndarray | None = None
    is_sequence: bool = False
    weight_kind: str = "counts"

    @classmethod
    def of_factors(
        cls, x: Factor, y: Factor, z: Factor | None, weights: Any, names: Labels, tasks: tuple = ()
    ) -> Self:
        """With `tasks`, the codes of y are [n, tasks]. `names` holds the names of the columns."""
        sides = z and z.labels
        if tasks:
            sides = tuple((task, side) for task in tasks for side in sides) if sides else tasks
        shape = tuple(len(labels) for labels in (x.labels, y.labels, sides) if labels)
        labels = replace(names, x=x.labels, y=y.labels, z=sides)
        z_codes = z.codes if z else np.zeros_like(x.codes)
        return cls(x.codes, y.codes.reshape(-1, len(tasks) or 1), z_codes, weights, shape, labels)

    @classmethod
    def of_table(cls, table: Any, labels: Labels) -> Self:
        """A row for each filled cell of an array, dense or in COO form."""
        cell = table.coords if is_sparse(table) else np.nonzero(table)
        x, y, z = (*cell, np.zeros_like(cell[0]))[:3]
        weights = table.data if is_sparse(table) else table[cell]
        kind = "counts" if are_counts(weights) else "law"
        return cls(x, y[:, None], z, weights, table.shape, labels, weight_kind=kind)

    @property
    def n_samples(self) -> float:
        """For survey weights, the number of equal ones that is as precise (Kish)."""
        if self.weight_kind in ("counts", "law"):
            return float(self.weights.sum(dtype=float)) if self.weight_kind == "counts" else math.inf
        return float(1 / np.square(share_of_total("sample_weight", self.weights, np.dtype(float))).sum())

    @property
    def sizes(self) -> np.ndarray:
        """How many samples each row is."""
        return (self.weights > 0 if self.weight_kind == "survey" else self.weights).astype(np.int64)

    def split(self, aside: np.ndarray) -> tuple[Self, Self]:
        """The rest, and the part that has so many of each row's samples."""
        weights = aside * self.weights if self.weight_kind == "survey" else aside
        return replace(self, weights=self.weights - weights), replace(self, weights=weights)

    @property
    def n_labels(self) -> float:
        """The number of labels seen: a sample gives one for each of its tasks."""
        total = self.weights.sum(dtype=float)
        return total and (self.y >= 0).sum(1) @ (self.weights / total) * self.n_samples

    def entries(self) -> tuple[np.ndarray, np.ndarray, tuple]:
        """The row, the task and the cell of the table for each y that is not missing."""
        row, task = np.nonzero(self.y >= 0)
        n_sides = math.prod(self.shape[2:]) // self.y.shape[1]
        return row, task, (self.x[row], self.y[row, task], task * n_sides + self.z[row])

    def cells(self, dtype: np.dtype | None = None) -> Cells:
        """The entries' shares of the table, in which each task has its weight."""
        (row, task, cell), dtype = self.entries(), dtype or float_dtype(self.weights)
        # Summed in float32, a million small weights would lose digits.
        wide = dtype if is_traced(self.weights) else np.dtype(float)
        mass = share_of_total("sample_weight", self.weights, wide)[row]
        if self.y.shape[1] > 1 or self.task_weights is not None:
            mass = mass * task_scale(sum_by(task, mass, self.y.shape[1]), self.task_weights)[task]
        return Cells(mass, cell, (*self.shape, 1)[:3], dtype)  # type: ignore[arg-type]

    def row_mass(self) -> np.ndarray:
        mass, (x, _, _), *_ = self.cells()
        return np.bincount(x, mass, self.shape[0]) / mass.sum()

    def information_and_bias(self) -> tuple[float, float]:
        """I(X;Y|Z) in bits, and about how much of it chance alone would give (Miller and Madow)."""
        mass, cell, *_ = replace(self, task_weights=None).cells()
        mass, x, y, z = (array[mass > 0] for array in (mass, *cell))

        def margin(*variables: np.ndarray) -> tuple[float, np.ndarray]:
            """The entropy of z with these variables, and how many values they take at each z."""
            cell, examples = combinations([z, *variables])
            p = np.bincount(cell, mass) / mass.sum()
            return float(-p @ np.log2(p)), np.bincount(z[examples])

        (h_xz, x_values), (h_yz, y_values) = margin(x), margin(y)
        freedom = np.maximum(x_values - 1, 0) @ np.maximum(y_values - 1, 0)
        return h_xz + h_yz - margin(x, y)[0] - margin()[0], freedom / (2 * math.log(2) * self.n_labels)

    @cached_property
    def sampling_warning(self) -> str | None:
        """What to say of these samples, if chance explains much of their table."""
        # With hundreds of samples a cell the bias is not notable, and there is no need to sort them.
        if self.weight_kind == "law" or math.prod(self.shape) < NOTABLE_BITS * self.n_labels:
            return None
        information, bias = self.information_and_bias()
        if min(bias, information) <= max(NOTABLE_SHARE * information, NOTABLE_BITS):
            return None
        effective = " in effect" * (self.weight_kind != "counts")
        return (
            f"too few samples for this table: with {self.n_samples:,.0f}{effective}, chance alone may give "
            f"as much as {min(bias, information):.2g} of its {information:.2g} bits of relevance"
        ) + f", if the weights are a survey's; {BOTH_KINDS}" * (self.weight_kind == "ambiguous")

    def warn(self) -> None:
        if self.sampling_warning:
            advice = "ibjax.estimate(ibjax.Samples(...)) gives the corrected curve, with an interval"
            warnings.warn(f"{self.sampling_warning}. {advice}", SamplingWarning, stacklevel=4)


def are_counts(weights: Any) -> bool:
    """Whether the weights can be numbers of samples: whole, and exact as floats."""
    return not is_traced(weights) and bool(np.all(weights % 1 == 0) and weights.sum(dtype=float) < 2**53)


def kind_of_weights(weights: Any, columns: Sequence[np.ndarray], given: str | None) -> str:
    """The kind `given`, or the one that rows with these codes show: "counts" or "survey".

    It is "ambiguous" if they could be either, and "law" if they are probabilities and count no samples.
    """
    if given not in (None, "counts", "survey"):
        raise ValueError(f'weight_kind must be "counts", "survey" or None, not {given!r}')
    if is_traced(weights):
        return "law"
    if not (is_whole := are_counts(weights)) and given == "counts":
        raise ValueError("the weights have fractions, so they are not counts; their kind may be survey")
    if given or (is_whole and weights.max() <= 1):
        return given or "counts"
    rows = np.bincount(combinations([codes + 1 for codes in columns])[0])
    if is_whole:
        return "ambiguous" if rows.mean() > (ROWS_A_CELL if np.ptp(rows) else ROWS_A_GRID_CELL) else "counts"
    # A law names no cell twice, and either adds up to a whole or fills most of its table.
    is_full = len(rows) > 0.75 * math.prod(int(codes.max()) + 1 for codes in columns)
    is_unit = np.isclose(weights.sum(dtype=float), [1, 100], rtol=0.02).any()
    return "law" if rows.max() == 1 and (is_full or is_unit) else "survey"


def count_samples(
    x: Any,
    y: Any,
    z: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    joint_y: bool = False,
    task_weights: Any = None,
    weight_kind: str | None = None,
) -> Counts:
    """Check and code the arguments of `Samples`. The rows follow the index of the first pandas argument."""
    if x is None or y is None:
        raise ValueError("x and y are both needed")
    x, y, z, sample_weight, groups = aligned(x=x, y=y, z=z, sample_weight=sample_weight, groups=groups)
    given = {"x": x, "y": (y := as_pandas(y)), "z": z, "groups": groups}
    frames = {name: as_frame(name, value) for name, value in given.items() if value is not None}
    n_rows, n_tasks = frames["y"].shape
    weights = np.ones(n_rows, int) if sample_weight is None else as_masses("sample_weight", sample_weight, 1)
    for name, value in {**frames, "sample_weight": weights}.items():
        if len(value) != len(frames["x"]):
            raise ValueError(f"lengths differ: {name} has {len(value)}, x has {len(frames['x'])}")
    # Weights that count no samples describe a law, on any grid.
    n_samples = weights.sum(dtype=float) if are_counts(weights) else np.inf
    n_samples = n_rows if weight_kind == "survey" else n_samples
    is_matrix = y.ndim == 2 if hasattr(y, "ndim") else isinstance(next(iter(y)), list | tuple | np.ndarray)
    tasks = tuple(frames["y"].columns) if is_matrix and not joint_y else ()
    if task_weights is not None and not tasks:
        raise ValueError("task_weights needs tasks: give y as [n, tasks]")

    coded = {name: code_variable(name, frames[name], n_samples) for name in frames if name != "y" or joint_y}
    if not joint_y:
        targets = frames["y"].astype(object).to_numpy().ravel() if n_tasks > 1 else frames["y"].iloc[:, 0]
        coded["y"] = _code_column("y", targets, n_samples * n_tasks)
    if not coded["y"].labels:
        raise ValueError("y has no label: every entry is missing")
    names = column_names(*(frames.get(name, ()) for name in "xyz"), joint_y=joint_y)
    counts = Counts.of_factors(coded["x"], coded["y"], coded.get("z"), weights, names, tasks)
    return replace(
        counts,
        weight_kind=kind_of_weights(weights, [counts.x, counts.z, *counts.y.T], weight_kind),
        task_weights=matched("task_weights", task_weights, names.y_names or None, "y"),
        groups=None if groups is None else coded["groups"].codes,
    )


def column_names(*variables: Any, joint_y: bool) -> Labels:
    """From the names of the columns of x, y and z, which count only if they are text."""
    x, y, z = (tuple(own) if all(isinstance(name, str) for name in own) else () for own in variables)
    return Labels(x_names=x, y_names=("+".join(y),) if joint_y and y else y, z_names=z)


def code_variable(name: str, frame: Any, n_samples: float) -> Factor:
    """The columns of a frame as one variable that is never missing."""
    columns = [_code_column(name, column, n_samples) for _, column in frame.items()]
    if (is_missing := np.any([column.codes < 0 for column in columns], 0)).any():
        row = is_missing.argmax()
        raise ValueError(f"{name}[{row}] is missing (None, NaN or masked); drop that sample or label it")
    return joined(columns)


def _code_column(name: str, values: Any, n_samples: float) -> Factor:
    coded = factor(values)
    if values.dtype.name != "category":
        refuse_measurements(name, coded.labels, n_samples)
    return coded


def task_scale(totals: Any, task_weights: Any) -> Any:
    """The factor on each task's cells that gives it its weight."""
    weights = np.ones(len(totals)) if task_weights is None else as_masses("task_weights", task_weights, 1)
    if len(weights) != len(totals):
        raise ValueError(f"lengths differ: task_weights has {len(weights)}, there are {len(totals)} tasks")
    weights = share_of_total("task_weights", weights, float_dtype(totals))
    xp = namespace(totals, weights)
    if xp is np and totals.any() and not (totals * weights).any():
        raise ValueError("task_weights gives all the weight to empty tasks")
    return xp.where(totals == 0, 0, weights) / xp.where(totals == 0, 1, totals)
