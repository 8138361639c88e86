"""The result of reading: weighted samples of X, Y and Z, from which the joint table is built."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ibjax.bottleneck.model.chance import are_counts, information_and_bias
from ibjax.bottleneck.model.labels import Labels
from ibjax.bottleneck.model.sampled import Samples
from ibjax.bottleneck.model.samples import Coded
from ibjax.io import limits

# Above this size, a table that is mostly zeros is kept sparse.
_DENSE_CELLS = 4_000_000
_SPARSE_SHARE = 0.1


@dataclass(frozen=True)
class Counts:
    """Cell `i` adds `weights[i]` to the table at `x[i]`, `y[i, task]`, `z[i, task]`, for every task.

    A `y` of -1 leaves the cell out of that task. The tasks still weigh the same in the table.

    `shape` is [X,Y] or [X,Y,Z], and `labels` holds the arguments of `Labels`.
    """

    shape: tuple[int, ...]
    x: np.ndarray
    y: np.ndarray
    z: np.ndarray
    weights: np.ndarray
    labels: dict[str, tuple] = field(default_factory=dict)

    @classmethod
    def from_cells(
        cls,
        shape: tuple[int, ...],
        indices: tuple[np.ndarray, ...],
        weights: np.ndarray,
        labels: dict[str, tuple],
    ) -> "Counts":
        """The counts of one task, from one index array for each axis."""
        x, y, z = (*indices, np.zeros(len(weights), dtype=np.int8))[:3]
        return cls(
            tuple(map(int, shape)), x, y[:, None], z[:, None], weights.astype(float, copy=False), labels
        )

    @property
    def are_samples(self) -> bool:
        """Whether the weights are whole numbers, and so can be taken as numbers of samples."""
        return are_counts(self.weights)

    def cells(self, weighs_tasks: bool = True) -> tuple[np.ndarray, tuple[np.ndarray, ...]]:
        """A weight and the indices x, y and z, for each cell and each task that it has a label in."""
        has_label = self.y >= 0
        weights = self.weights[:, None] * has_label
        if weighs_tasks and not has_label.all():
            totals = weights.sum(0)
            weights = weights * totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, 1)
        x = np.broadcast_to(self.x[:, None], self.y.shape)
        return weights[has_label], (x[has_label], self.y[has_label], self.z[has_label])

    def row_mass(self) -> np.ndarray:
        weights, (x, _, _) = self.cells()
        return np.bincount(x, weights, self.shape[0]) / weights.sum()

    def table(self) -> Any:
        """The table as a NumPy array, or as a SciPy COO array if it is large and mostly zeros."""
        weights, indices = self.cells()
        indices, size = indices[: len(self.shape)], math.prod(self.shape)
        if size > min(limits.MAX_CELLS, max(_DENSE_CELLS, len(weights) / _SPARSE_SHARE)):
            from scipy.sparse import coo_array

            table = coo_array((weights, indices), shape=self.shape)
            table.sum_duplicates()
            return table
        return np.bincount(np.ravel_multi_index(indices, self.shape), weights, size).reshape(self.shape)

    def split(self, share: float, seed: int) -> tuple["Counts", "Counts"]:
        """Set each sample aside with chance `share`. Returns the rest, and those set aside."""
        if not self.are_samples:
            raise ValueError(
                "--holdout needs samples or whole-number counts, and these weights have fractions"
            )
        aside = np.random.default_rng(seed).binomial(self.weights.astype(np.int64), share).astype(float)
        if not 0 < aside.sum() < self.weights.sum():
            raise ValueError(f"{self.weights.sum():.0f} samples are too few for --holdout {share:g}")
        return replace(self, weights=self.weights - aside), replace(self, weights=aside)

    def information_and_bias(self) -> tuple[float, float]:
        return information_and_bias(*self.cells())

    def samples(self) -> Samples:
        rows, task = np.nonzero(self.y >= 0)
        n_tasks, shape = self.y.shape[1], (*self.shape, 1)[:3]
        labels = Labels(z=tuple(range(shape[2])) if len(self.shape) == 3 else None)
        cell = self.x[rows], self.y[rows, task], self.z[rows, task]
        coded = Coded(rows, cell, task, shape, labels, len(self.x), n_tasks if n_tasks > 1 else None)  # type: ignore[arg-type]
        return Samples._of(coded, self.weights)
