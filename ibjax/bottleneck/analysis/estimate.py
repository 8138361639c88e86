"""The true curve from samples: the fitted one, less the bias that a jackknife finds at each rate."""

from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np

from ibjax.bottleneck.analysis import resampling
from ibjax.bottleneck.drivers.given_rate.solve_at import solve_at_rate
from ibjax.bottleneck.drivers.options import as_seed
from ibjax.bottleneck.drivers.sweep import sweep
from ibjax.bottleneck.model.counts import Counts
from ibjax.bottleneck.model.estimated import Estimate
from ibjax.bottleneck.model.evaluation import joint_and_row_mass
from ibjax.bottleneck.model.new_samples import held_out_relevance
from ibjax.bottleneck.model.problem import Problem, problem_of
from ibjax.bottleneck.model.solution import Solution
from ibjax.bottleneck.solvers.search.solver import QuickSearch
from ibjax.numerics.checks import as_numbers, is_traced, require
from ibjax.runtime.progress import Report, reporting

TOL, SPARE_POINTS = 1e-5, 2
"""Of the resampled curves: the tolerance, and how many of the grid's points they take past the last rate."""
N_PARTS, N_SHUFFLES = 12, 3
"""Each costs a curve. With 12 parts, Student's factor is only an eighth above the normal one."""
FEW_PARTS, FEW_SHUFFLES, LARGE_TABLE = 5, 1, 2**12
"""What a table of more cells gets. Its figures vary less, and its curves take longer."""
CHANCE_BIAS, MOSTLY_CHANCE = 0.7, (0.3, 0.7)
"""As the chance curve's share of the fitted one crosses that range, the jackknife grows noisy. Up to half of
its correction then gives way to this share of the chance curve, which is about the bias of a weak source."""
LEFT_OVER = 0.25
"""The share of the correction that the interval allows for as the correction's own error."""
CHANCE_SPREAD = 0.1
"""The least that the fitted curve of independent variables is taken to vary, as a share of itself."""


def estimate(
    samples: Any,
    rate: Any = None,
    *,
    level: float = 0.95,
    n_clusters: int | None = None,
    key: Any = None,
    progress: Report | bool | None = None,
) -> Estimate:
    """The curve of the source that the samples came from, with an interval. It cannot be traced.

    Each of 12 parts of the samples is left out in turn. The parts keep groups whole, and are blocks of a
    sequence. A table of over 4,096 cells gets 5 parts.

    Args:
        samples: `Samples`, or a table [X, Y] or [X, Y, Z] of whole counts.
        rate: one rate in bits, or a list. By default, those of the default grid of `sweep`.
        level: the chance that an interval holds the truth.
        n_clusters, progress: as in `sweep`.
        key: a JAX key or an integer, for the parts and the shuffles. A call repeats, to within 1e-4
            bits, with the same key or with none.

    >>> found = estimate([[12, 9, 7], [8, 13, 9], [10, 8, 11]], rate=1.0)
    >>> round(float(found.fitted), 3), float(found.low)
    (0.018, 0.0)
    """
    counts = resampling.as_counts(samples)
    if rate is not None:
        rate = as_numbers("rate", rate, 0, 1)
        if is_traced(rate):
            raise ValueError("estimate runs on the host: call it outside jit, vmap and grad")
        rate = require("rate", rate, rate >= 0, "it must be 0 or more bits").astype(float)
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level!r}")
    with reporting("estimating", progress) as report:
        curve = _swept(problem := problem_of(counts), None, n_clusters)
        asked = curve
        if rate is not None:
            asked = solve_at_rate(problem, rate, n_clusters=n_clusters, solver=QuickSearch(), progress=False)
            asked = replace(asked, rate=rate)
        return corrected(counts, curve, asked, level, n_clusters, key, report)


def corrected(
    counts: Counts, curve: Solution, asked: Any, level: float, n_clusters: Any, key: Any, report: Report
) -> Estimate:
    """At the rates of the points `asked`, given the samples' own `curve` on its default grid."""
    from scipy.special import stdtrit

    rate, fitted = np.asarray(asked.rate, float), np.asarray(asked.relevance, float).ravel()
    rng, rates = np.random.default_rng(int(as_seed(key))), rate.ravel()
    table_of = partial(problem_of, dtype=curve.rate.dtype)
    is_large = np.prod(counts.shape, dtype=float) > LARGE_TABLE
    n_parts, n_shuffles = (FEW_PARTS, FEW_SHUFFLES) if is_large else (N_PARTS, N_SHUFFLES)
    grid = np.asarray(curve.beta)[: np.count_nonzero(curve.rate <= rates.max()) + SPARE_POINTS]
    whole, shares, changes, held_out, chances = _at(curve, rates), [], [], [], []
    for rest, part in resampling.folds(counts, n_parts, rng):
        own = _swept(table := table_of(rest), grid, n_clusters)
        shares.append(part.weights.sum() / counts.weights.sum())
        changes.append(_at(own, rates) - whole)
        held_out.append(_kept(own, table, table_of(part), rest.n_labels, rates))
        report(len(shares), n_parts + n_shuffles)
    for done in range(n_shuffles):
        shuffled, scale = resampling.shuffled(counts, rng)
        chances.append(scale * _at(_swept(table_of(shuffled), None, n_clusters), rates))
        report(n_parts + done + 1, n_parts + n_shuffles)

    # The jackknife for parts of unequal size.
    share, change = np.array(shares)[:, None], np.array(changes)
    bias = ((1 - share) * change).sum(0)
    variance = (((1 / share - 1) * change - bias) ** 2 / (1 / share - 1)).mean(0)
    chance, factor = np.mean(chances, 0), stdtrit(len(shares) - 1, (1 + level) / 2)
    steadied = np.interp(chance / (fitted + 1e-300), MOSTLY_CHANCE, (0, 0.5))
    bias = np.maximum(bias + steadied * (CHANCE_BIAS * chance - bias), 0)
    middle = fitted - bias
    reach = factor * np.sqrt(variance + (LEFT_OVER * bias) ** 2)
    # With few samples a cell the jackknife falls short, so a curve that chance could give proves nothing.
    spread = np.maximum(np.std(chances, 0) * 1.25, CHANCE_SPREAD * chance)
    low = np.where(fitted <= chance + factor * spread, 0, middle - reach)
    interval = np.clip([middle, low, middle + reach], 0, rates)
    figures = *interval, fitted, share[:, 0] @ np.array(held_out), chance
    return Estimate(rate, *(figure.reshape(rate.shape) for figure in figures), level=float(level))  # type: ignore[arg-type, misc]


def _swept(problem: Problem, beta: np.ndarray | None, n_clusters: int | None) -> Solution:
    curve = sweep(problem, beta=beta, n_clusters=n_clusters, solver=QuickSearch(), tol=TOL, progress=False)
    return jax.device_get(curve)


def _at(curve: Any, rates: np.ndarray) -> np.ndarray:
    """The relevance between a sweep's points: a cubic, kept between their chord and their tangents."""
    rate, relevance = np.maximum.accumulate(np.asarray([curve.rate, curve.relevance], float), 1)
    slope = 1 / np.asarray(curve.beta, float)
    left = np.searchsorted(rate, rates, "right").clip(1, len(rate) - 1) - 1
    width = np.maximum(rate[left + 1] - rate[left], 1e-300)
    along, rise = np.clip(rates - rate[left], 0, width) / width, relevance[left + 1] - relevance[left]
    first, second = np.maximum(slope[left] * width - rise, 0), np.maximum(rise - slope[left + 1] * width, 0)
    bulge = along * (1 - along) * ((1 - along) * first + along * second)
    return relevance[left] + along * rise + np.minimum(bulge, np.minimum(along * first, (1 - along) * second))


def _kept(curve: Any, fitted: Problem, new: Problem, n_labels: float, rates: np.ndarray) -> np.ndarray:
    """What the decoders gain over p(y|z) on the new samples, interpolated at each rate."""
    rate, places = np.maximum.accumulate(curve.rate), [np.arange(size) for size in fitted.table.shape[1:]]
    after = np.searchsorted(rate, rates)
    points = np.unique(np.concatenate([after - 1, after]).clip(0, len(rate) - 1))
    gains = []
    for point in points:
        encoder = np.asarray(curve[int(point)].encoder)
        joint, new_joint = (joint_and_row_mass(problem.table, encoder)[0] for problem in (fitted, new))
        gains.append(held_out_relevance(n_labels * joint, new_joint, *places))
    return np.interp(rates, rate[points], gains)
