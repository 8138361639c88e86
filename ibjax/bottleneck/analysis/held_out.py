"""The risk of a sweep's encoders on samples that they were not fitted to."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from ibjax.bottleneck.drivers.training import TrainedEncoder, as_measured
from ibjax.bottleneck.model.evaluation import Evaluation, joint_and_row_mass
from ibjax.bottleneck.model.new_samples import positions, task_losses
from ibjax.bottleneck.model.problem import Problem, as_problem
from ibjax.bottleneck.model.samples import counts_of
from ibjax.bottleneck.model.solution import Solution
from ibjax.numerics.checks import as_masses, is_traced, require
from ibjax.numerics.safe import LN2, safe_divide, safe_log


class HeldOutRisk(NamedTuple):
    """What `held_out_risk` returns, in bits, as NumPy values."""

    risk: np.ndarray
    """[L]: the mean of −log₂ d(y|U,z) over the held-out samples, with U drawn from the encoder."""
    task_risk: np.ndarray
    """[L, Z], for each z of the held-out table; 0 for an empty task."""
    best: int
    """The index of the point of least risk; of those that tie, the one of least rate."""
    best_rate: float


def held_out_risk(
    solutions: Solution | TrainedEncoder,
    train: Any,
    held_out: Any,
    *,
    n_samples: Any = None,
    smoothing: float = 1.0,
) -> HeldOutRisk:
    """The risk of each point of a sweep on new samples, and the rate that minimises it. Not traceable.

    Each decoder is counted on `train`, plus `smoothing` samples in every (u, z) that are spread as p(y|z), so
    an unseen label costs a finite amount. An x that `train` lacks is encoded by the prior q(u).

    Args:
        solutions: a sweep of L points, or one solution (L = 1), fitted to `train`. For the result of
            `train_encoder`, give `train` and `held_out` as samples, (x, y) or (x, y, z).
        train, held_out: problems, or tables [X, Y] or [X, Y, Z]. A variable that has labels in both is
            matched by label, and otherwise by position. With the true table as `held_out`, this is the true
            risk.
        n_samples: how many labels `train` counts (rows × tasks), or [Z] for each z. It can be left out if
            `train` is a table of whole counts.

    >>> import ibjax
    >>> train, new = [[7, 3], [3, 7]], [[5, 5], [5, 5]]
    >>> found = held_out_risk(ibjax.sweep(train, [0.5, 1.0]), train, new)
    >>> found.risk.round(3).tolist(), found.best, found.best_rate
    ([1.0, 1.102], 0, 0.0)
    """
    if not 0 < smoothing < np.inf:
        raise ValueError(f"smoothing must be a positive number of samples, not {smoothing!r}")
    if isinstance(solutions, TrainedEncoder):
        fitted, joint, n_labels = as_measured(solutions, train)
        new, new_joint, _ = as_measured(solutions, held_out)
        points: Any = [(solutions, joint, new_joint)]
        n_samples = n_labels if n_samples is None else n_samples
    elif isinstance(solutions, Solution) and not is_traced(solutions) and solutions.lam.ndim < 2:
        fitted, new = as_problem(train), as_problem(held_out)
        points = _joints(jax.device_get(solutions), fitted, new)
    else:
        raise ValueError("solutions must be the result of one solve or sweep, outside jit, vmap and grad")
    n_samples = _sample_counts(train, fitted, n_samples)
    y, z = (positions(fitted, new, axis) for axis in (1, 2))
    task_risks, risks = [], []
    for point, joint, new_joint in points:
        _check_fitted(point, joint)
        shares: Any = safe_divide(joint, joint.sum((0, 2), keepdims=True)) if n_samples.ndim else joint
        loss = task_losses(shares * n_samples.reshape(-1, 1), new_joint, y, z, smoothing)
        risks.append(loss.sum())
        task_risks.append(safe_divide(loss, new_joint.sum((0, 2))))
    risk, rate = np.array(risks), np.atleast_1d(solutions.rate)
    if np.isnan(risk).all():
        raise ValueError("no point of solutions has an encoder: every solve failed")
    best = best_point(risk, rate, tie=1e-9)
    return HeldOutRisk(risk, np.array(task_risks), best, float(rate[best]))


def best_point(loss: np.ndarray, rate: np.ndarray, tie: float = 1e-7) -> int:
    """The point of least loss; of those within `tie` bits, about the solver's tolerance, the least rate."""
    loss = np.where(np.isnan(loss), np.inf, loss)
    return int(np.argmin(np.where(loss <= loss.min() + tie, np.nan_to_num(rate, nan=np.inf), np.inf)))


def _joints(sweep: Solution, fitted: Problem, new: Problem) -> Iterator[tuple]:
    """Each point, with its q(y,z,u) on both tables."""
    x = positions(fitted, new, 0)
    if sweep.labels.x is not None and fitted.labels.x not in (None, sweep.labels.x):
        raise ValueError("solutions were not fitted to train: their labels of x differ")
    for point in sweep if sweep.lam.ndim else [sweep]:
        encoder = np.asarray(point.encoder)
        if len(encoder) != fitted.shape[0]:
            raise ValueError(f"solutions have {len(encoder)} values of x, but train has {fitted.shape[0]}")
        joint, row_mass = joint_and_row_mass(fitted.table, encoder)
        encoder = np.where(((x >= 0) & (row_mass[x] > 0))[:, None], encoder[x], joint.sum((0, 1)))
        yield point, joint, joint_and_row_mass(new.table, encoder)[0]


def _check_fitted(point: Evaluation, joint: np.ndarray) -> None:
    """Swapped tables would give a plausible, wrong curve."""
    risk = -(joint * safe_log(safe_divide(joint, joint.sum(0)))).sum() / LN2
    if abs(risk - point.risk) > 1e-4 * (1 + risk):
        raise ValueError(f"solutions were not fitted to train: a risk of {point.risk:.5g}, not {risk:.5g}")


def _sample_counts(train: Any, problem: Problem, n_samples: Any) -> np.ndarray:
    if n_samples is None and (n_samples := counts_of("train", train, "; or give n_samples").n_labels) == 1:
        raise ValueError("train adds up to one, as probabilities do; give n_samples, which smoothing needs")
    counts = as_masses("n_samples", n_samples, 0, 1).astype(float)
    if counts.ndim and len(counts) != problem.table.shape[2]:
        raise ValueError(f"n_samples has {len(counts)} values, but train has {problem.table.shape[2]} of z")
    return require("n_samples", counts, (counts > 0) | (counts.sum() > 0), "there must be some samples")
