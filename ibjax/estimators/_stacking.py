"""Weighing the columns' evidence, so that what they repeat counts once.

The log-odds are a sum of each column's own evidence and of a ridge logistic regression on all the columns,
which finds what a column says only beside the others. Their weights are fitted on held-out rows (stacking).
The result is still a table of evidence, with a row for each value of each column.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import optimize, sparse

from ibjax.estimators._naive_bayes import Fold, TaskRows
from ibjax.labelled.bins import FEW_VALUES
from ibjax.tables.kernel import softmax_with_norm

PENALTIES = np.geomspace(0.1, 1e-7, 13)
"""For each label, half a decade apart. The path stops once the held-out loss has risen by a nat."""
DECAY = 1.3
"""Of a cosine's prior size with its frequency: between a random walk's 1 and a smoothing spline's 2."""
COLUMN_PRECISION, REGRESSION_PRECISION = 2.0, 10.0
"""Of the weights' priors, tuned as the study of raw frames describes. The first is for each column that
there is, since many loose weights would fit noise together."""


class _Likelihood:
    """Of one task's labels, given a flat table of evidence. Several parts have their tables end to end."""

    def __init__(self, parts: list[TaskRows], classes: np.ndarray, prior: np.ndarray) -> None:
        self.inputs = sparse.block_diag([sparse.hstack(part.inputs) for part in parts], "csr")
        self.labels = np.hstack([part.labels[:, classes].T.toarray() for part in parts])
        self.log_prior, self.weights = np.log(prior[classes, None] + 1e-300), self.labels.sum(0)

    def loss(self, table: np.ndarray) -> tuple[float, np.ndarray]:
        """In nats, and its gradient."""
        logits = (self.inputs @ table.reshape(-1, len(self.labels))).T.copy() + self.log_prior
        chances, log_norms = softmax_with_norm(logits[None])  # type: ignore[arg-type]
        gradient = self.inputs.T @ (chances[0] * self.weights - self.labels).T
        return log_norms[0] @ self.weights - np.vdot(self.labels, logits), gradient.ravel()

    def fit(self, basis: Any, precision: Any, mean: Any, start: np.ndarray, bounds: Any = None) -> np.ndarray:
        """The likeliest coefficients of the table `basis @ coefficients`, under a Gaussian prior."""
        # About the root of the Hessian's diagonal, which L-BFGS would take many steps to learn.
        curvature = np.outer(self.weights @ self.inputs, np.exp(self.log_prior)).ravel()
        scale = np.sqrt(precision + 0.2 * curvature @ basis.power(2))

        def objective(scaled: np.ndarray) -> tuple[float, np.ndarray]:
            (loss, gradient), excess = self.loss(basis @ (scaled / scale)), scaled / scale - mean
            return loss + precision * excess @ excess / 2, (basis.T @ gradient + precision * excess) / scale

        found = optimize.minimize(objective, start * scale, (), "L-BFGS-B", True, bounds=bounds, tol=1e-6)
        return found.x / scale

    def ridge_path(self, smooth: Any, scales: np.ndarray) -> Iterator[np.ndarray]:
        basis = sparse.block_diag(list(map(_basis, smooth, scales)))
        basis = sparse.kron(basis, sparse.eye_array(len(self.labels)), "csr")
        found = np.zeros(basis.shape[1])
        for penalty in PENALTIES * (self.weights.sum() or 1):
            yield basis @ (found := self.fit(basis, penalty, 0, found))


def stack(samples: TaskRows, folds: list[Fold], alone: list, gains: np.ndarray) -> tuple[list, np.ndarray]:
    """For each fold and then for all samples, each column's evidence [X, K]; and the held-out nats [tasks].

    `alone` has the columns' own evidence in the same form, and `gains` [columns, tasks] what it saves.
    """
    tables, losses = zip(*(_stack(samples, folds, alone, *own) for own in enumerate(gains.T)), strict=True)
    ends = (np.cumsum(list(map(len, own)))[:-1] for own in alone)
    return [np.split(np.hstack(own), at) for at, *own in zip(ends, *tables, strict=True)], np.array(losses)


def _stack(samples: TaskRows, folds: list[Fold], alone: list[list], task: int, gains: np.ndarray) -> tuple:
    classes, prior = np.flatnonzero(samples.task == task), samples.prior()
    if not folds:
        return [np.vstack(alone[0])[:, classes] / (2 * len(gains))], 0.0
    # An identifier says exactly nothing of held-out rows, and is left out.
    used, parts = (gains != 0) | (not gains.any()), [*(fold.train for fold in folds), samples]
    # Half of the prior's variance goes to the columns that say most alone, as in the adaptive ridge.
    scales = used * np.sqrt(0.5 + 0.5 * gains.clip(0) / (gains.clip(0).mean() or 1))
    held_out, least = _Likelihood([fold.held_out for fold in folds], classes, prior), np.inf
    paths = (_Likelihood([own], classes, prior).ridge_path(own.smooth, scales) for own in parts)
    for tables in zip(*paths, strict=True):
        if (loss := held_out.loss(np.hstack(tables[:-1]))[0]) > least + 1:
            break
        if loss < least:
            least, regressions = loss, tables
    columns = (sparse.block_diag([own[:, classes].reshape(-1, 1) for own in part]) for part in alone)
    bases = [sparse.hstack([one, two[:, None]], "csr") for one, two in zip(columns, regressions, strict=True)]
    mean, basis = np.r_[0.5 * used / used.sum(), 0], sparse.vstack(bases[:-1])
    precision = np.r_[[COLUMN_PRECISION * len(used)] * len(used), REGRESSION_PRECISION]
    weights = held_out.fit(basis, precision, mean, mean, optimize.Bounds(0))
    return [(own @ weights).reshape(-1, len(classes)) for own in bases], held_out.loss(basis @ weights)[0]


def _basis(smooth: np.ndarray, scale: float) -> Any:
    """[X, functions]. The share `smooth` [X] of a value's prior variance is in cosines over their order."""
    n_ordered = int(np.count_nonzero(smooth))
    frequencies = np.arange(min(n_ordered, FEW_VALUES))
    cosines = np.cos(np.outer(np.arange(len(smooth)) + 0.5, np.pi * frequencies / max(n_ordered, 1)))
    cosines *= np.sqrt(smooth)[:, None] / frequencies.clip(1) ** DECAY
    return scale * sparse.hstack([sparse.diags_array(np.sqrt(1 - smooth)), sparse.csr_array(cosines)])
