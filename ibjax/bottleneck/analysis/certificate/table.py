"""A float64 table cut down to what the optimum depends on, its simple bounds, and the budget of a proof."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

TINY = 1e-300
"""Stands in for zero under a logarithm."""
# Rows count as proportional when they agree to this many binary digits.
_MERGE_DIGITS = 46
# What such merges can move V by, in bits, from the continuity of entropy.
MERGE_ALLOWANCE = 2e-11
BLOCK = 2**16
"""The entries that are worked on at once, so that they stay in the cache."""


@dataclass
class Budget:
    """Counts array operations, weighted by their usual cost, so that a result never depends on a clock."""

    left: float

    def spend(self, work: float) -> None:
        self.left -= work

    @property
    def spent(self) -> bool:
        return self.left <= 0


def entr(values: np.ndarray) -> np.ndarray:
    return -values * floored_log(values)


def floored_log(values: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(values, TINY))


@dataclass(frozen=True)
class ReducedTable:
    """p(x, y, z) with no empty or proportional rows, labels or tasks. A column is a pair (y, z)."""

    mass: np.ndarray  # [X], p(x)
    rows: np.ndarray  # [X, K], p(y, z | x)
    task: np.ndarray  # [K], the z of each column, rising

    @classmethod
    def reduced(cls, joint: np.ndarray) -> tuple["ReducedTable", np.ndarray]:
        """From a normalised [X, Y, Z] table; also gives the row that each x became (0 for an empty x).

        Each merge keeps a sufficient statistic, so V stays the same.
        """
        n_rows, n_labels, n_tasks = joint.shape
        by_task, _ = _merge_proportional(joint.transpose(2, 1, 0).reshape(n_tasks, -1))
        labels = [_merge_proportional(task.reshape(n_labels, n_rows))[0] for task in by_task]
        cells, row_of = _merge_proportional(np.concatenate(labels).T)
        mass = cells.sum(axis=1)
        task = np.repeat(np.arange(len(labels)), [len(columns) for columns in labels])
        return cls(mass, cells / mass[:, None], task), row_of

    @cached_property
    def _task_starts(self) -> np.ndarray:
        return np.flatnonzero(np.diff(self.task, prepend=-1))

    def by_task(self, columns: np.ndarray) -> np.ndarray:
        """Sums [..., K] over the labels of each task, to [..., Z]."""
        return np.add.reduceat(columns, self._task_starts, axis=-1)

    def scores(self, clusters: np.ndarray, beta: float) -> np.ndarray:
        """w(s) = log s(z) + β·log s(y|z) for distributions s of shape [..., K]."""
        clusters = np.maximum(clusters, TINY)
        log_task = np.log(self.by_task(clusters))[..., self.task]
        return log_task + beta * (np.log(clusters) - log_task)

    def ceiling(self, lam: float) -> float:
        """A bound on V in bits, from relevance ≤ I(X;Y|Z) and relevance ≤ η·rate. Exact at λ = 1."""
        task_given_row = self.by_task(self.rows)
        prior = self.mass @ self.rows
        noise = self.mass @ (entr(self.rows).sum(axis=1) - entr(task_given_row).sum(axis=1))
        information = (entr(prior).sum() - entr(self.by_task(prior)).sum() - noise) / np.log(2)

        # The part that all rows of a channel share acts as an erasure, which bounds its contraction η.
        seen = task_given_row[:, self.task]
        channel = np.divide(self.rows, seen, out=np.ones_like(seen), where=seen > 0)
        contraction = min(1.0, max(0.0, 1 - self.by_task(channel.min(axis=0)).min()) + 1e-14)
        return max(0.0, lam - (1 - lam) / contraction) * max(0.0, information)


def objective(joint: np.ndarray, encoder: np.ndarray, lam: float) -> float:
    """λ·I(Y;U|Z) − (1−λ)·I(X;U|Z) in bits, for a normalised [X, Y, Z] table and an [X, U] encoder."""
    clusters = np.tensordot(joint, encoder, axes=(0, 0))
    prior = joint.sum(axis=0)
    given_task = entr(clusters.sum(axis=0)).sum() - entr(prior.sum(axis=0)).sum()
    given_label = entr(clusters).sum() - entr(prior).sum()
    given_row = joint.sum(axis=(1, 2)) @ entr(encoder).sum(axis=1)
    return (lam * (given_task - given_label) - (1 - lam) * (given_task - given_row)) / np.log(2)


def _merge_proportional(given: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Drops empty rows and adds up proportional ones. Also gives where each went."""
    filled = given.any(axis=1)
    rows = given[filled]
    mantissa, exponent = np.frexp(rows / rows.sum(axis=1, keepdims=True))
    rounded = np.ldexp(np.round(np.ldexp(mantissa, _MERGE_DIGITS)), exponent - _MERGE_DIGITS)
    groups: dict[bytes, int] = {}
    group = np.zeros(len(given), int)
    group[filled] = [groups.setdefault(row.tobytes(), len(groups)) for row in rounded]
    merged = np.zeros((len(groups), rows.shape[1]))
    np.add.at(merged, group, given)
    return merged, group
