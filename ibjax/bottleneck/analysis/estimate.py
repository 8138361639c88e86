"""The true curve from samples: the fitted one, less the bias that a jackknife finds at each rate."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np

from ibjax.bottleneck.drivers.given_rate.solve_at import solve_at_rate
from ibjax.bottleneck.drivers.options import as_seed
from ibjax.bottleneck.drivers.sweep import MOST_WIDENED_ROWS, sweep
from ibjax.bottleneck.model.counts import Counts
from ibjax.bottleneck.model.estimated import Estimate
from ibjax.bottleneck.model.new_samples import held_out_relevance
from ibjax.bottleneck.model.problem import Problem, problem_of
from ibjax.bottleneck.model.samples import Samples, counts_of
from ibjax.bottleneck.model.solution import Solution
from ibjax.bottleneck.solvers.search.solver import QuickSearch
from ibjax.numerics.checks import as_numbers, is_traced
from ibjax.runtime.progress import Report, reporting

TOL, SPARE_POINTS = 1e-5, 2
"""Of the resampled curves: the tolerance, and how many points they take past the last rate."""
MOST_BULGE, MOST_ROUNDS = 0.03, 8
"""A curve gets more points while it may lie this share of its height above their chords. The error of the
interpolation is a small part of that, and a resampled curve has nearly the same one, so it cancels."""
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
LEAST_SAMPLES, LEAST_GROUPS = 10, 4
"""With fewer, the spread of the parts says next to nothing."""
ENOUGH_TRIALS = 10
"""With fewer trials than about one a part, a sequence is cut into blocks."""
MOST_SHUFFLED = 2_000_000
"""Shuffling lists every sample, so more are thinned to bound the memory."""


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

    Each of 12 parts of the samples is left out in turn. The parts keep groups and rows with survey weights
    whole, and are blocks of a sequence. A table of over 4,096 cells gets 5 parts.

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
    if is_traced(rate, samples._counts.weights if isinstance(samples, Samples) else samples):
        raise ValueError("estimate runs on the host: call it outside jit, vmap and grad")
    problem = problem_of(counts := as_counts(samples))
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level!r}")
    with reporting("estimating", progress) as report:
        if rate is None:
            asked = _swept(problem, None, n_clusters)
        else:
            rate = as_numbers("rate", rate, 0, 1).astype(float)
            asked = solve_at_rate(problem, rate, n_clusters=n_clusters, solver=QuickSearch(), progress=False)
            asked = replace(asked, rate=rate)
        return corrected(counts, asked, level, n_clusters, key, report)


def corrected(counts: Counts, asked: Any, level: float, limit: Any, key: Any, report: Report) -> Estimate:
    """At the rates of the points `asked`. `limit` is on clusters."""
    from scipy.special import stdtrit

    rate, fitted = np.asarray(asked.rate, float), np.asarray(asked.relevance, float).ravel()
    rng, rates = np.random.default_rng(int(as_seed(key))), rate.ravel()
    table_of = partial(problem_of, dtype=asked.relevance.dtype)
    is_large = np.prod(counts.shape, dtype=float) > LARGE_TABLE
    n_parts, n_shuffles = (FEW_PARTS, FEW_SHUFFLES) if is_large else (N_PARTS, N_SHUFFLES)
    curve = _outline(table_of(counts), rates, limit)
    first, last = np.searchsorted(curve[1], [rates.min(), rates.max()], "right")
    grid = np.union1d(1, curve[0, max(first - SPARE_POINTS, 0) : last + SPARE_POINTS])
    whole, shares, changes, held_out, chances = _at(curve, rates), [], [], [], []
    for rest, part in folds(counts, n_parts, rng):
        own = _swept(table := table_of(rest), grid, limit)
        shares.append(part.sizes.sum() / counts.sizes.sum())
        changes.append((heights := _at(_points(own), rates)) - whole)
        held_out.append(_kept(own, table, table_of(part), rest.n_labels, heights))
        report(len(shares), n_parts + n_shuffles)
    for done in range(n_shuffles):
        shuffled, scale = _shuffled(counts, rng)
        chances.append(scale * _at(_outline(table_of(shuffled), rates, limit), rates))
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
    down, up = _unseen(counts, shuffled, -np.log1p(-level) / counts.n_samples)
    # An x that was seen once seems to fix y in every resample, so the jackknife misses its bias.
    seen = np.bincount(counts.x, counts.sizes)
    low = middle - np.hypot(reach, down * fitted) - (seen == 1).sum() / seen.sum() * fitted
    low = np.where(fitted <= chance + factor * spread, 0, low)
    most = np.minimum(rates, np.log2(max(min(counts.shape[:2]), 2)))
    interval = np.clip([middle, low, middle + np.maximum(reach, up)], 0, most)
    figures = *interval, fitted, share[:, 0] @ np.array(held_out), chance
    return Estimate(rate, *(figure.reshape(rate.shape) for figure in figures), level=float(level))  # type: ignore[arg-type, misc]


def _unseen(counts: Counts, shuffled: Counts, chance: float) -> tuple[float, float]:
    """What cells that were never drawn could do to I(X;Y|Z), given their total `chance`: 3/n at 95%.

    Returns the share of it that they take as noise, and the bits that they add as the rarest x and y.
    """

    def information(other: Counts, share: float) -> float:
        rows: Any = {name: np.concatenate([getattr(counts, name), getattr(other, name)]) for name in "xyz"}
        weights = np.r_[counts.weights / counts.weights.sum(), other.weights / other.weights.sum() * share]
        return replace(counts, **rows, weights=weights).information_and_bias()[0]

    def rarest(codes: np.ndarray, size: int) -> int:
        return int(np.bincount(codes + 1, counts.weights, max(size, 2) + 1)[1:].argmin())

    x, y = rarest(counts.x, counts.shape[0]), [rarest(task, counts.shape[1]) for task in counts.y.T]
    rare = replace(counts, x=np.array([x]), y=np.array([y]), z=counts.z[:1], weights=np.ones(1))
    # With two labels, half of the shuffled samples fall where they would have anyway.
    whole, noisy = information(rare, 0), information(shuffled, 2 * chance)
    return max(1 - noisy / max(whole, 1e-12), 0), information(rare, chance) - whole


def _swept(problem: Problem, beta: np.ndarray | None, n_clusters: int | None) -> Solution:
    curve = sweep(problem, beta=beta, n_clusters=n_clusters, solver=QuickSearch(), tol=TOL, progress=False)
    return jax.device_get(curve)


def _points(curve: Solution) -> np.ndarray:
    """[3, L]: β, the rate and the relevance, none of which falls."""
    return np.maximum.accumulate(np.asarray([curve.beta, curve.rate, curve.relevance], float), 1)


def _outline(problem: Problem, rates: np.ndarray, limit: int | None) -> np.ndarray:
    """The few `_points` that fix the curve at these rates, by the sandwich algorithm.

    It starts from the two ends, and solves at the slope of each chord that is still too low. A tall table's
    end is out of reach, so it starts from the default grid.
    """
    is_tall = problem.shape[0] > MOST_WIDENED_ROWS
    points = _points(_swept(problem, None if is_tall else np.array([1, np.inf]), limit))
    for _ in range(MOST_ROUNDS):
        left, chord, bulge = _segments(points, rates)
        if not len(left := np.unique(left[bulge > MOST_BULGE * chord.max() + TOL])):
            break
        _, width, rise = points[:, left + 1] - points[:, left]
        points = np.hstack([points, _points(_swept(problem, width / rise, limit))])
        points = np.maximum.accumulate(points[:, np.argsort(points[0])], 1)
    return points


def _segments(points: np.ndarray, rates: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each rate: the point before it, the height of their chord, and the curve's bulge above that.

    The bulge is that of the rational quadratic with the slope 1/β at both points, which stays concave.
    """
    beta, rate, relevance = points
    left = np.searchsorted(rate, rates, "right").clip(1, len(rate) - 1) - 1
    width = np.maximum(rate[left + 1] - rate[left], 1e-300)
    along, rise = np.clip(rates - rate[left], 0, width) / width, relevance[left + 1] - relevance[left]
    first, second = np.maximum([width / beta[left] - rise, rise - width / beta[left + 1]], 0)
    # A β at which the curve has not started says little of its slope, so a parabola stands in.
    first = np.where(rate[left] < TOL, np.minimum(first, second), first)
    first, second = along * first, (1 - along) * second
    return left, relevance[left] + along * rise, first * second / (first + second + 1e-300)


def _at(points: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """The relevance at each rate."""
    _, chord, bulge = _segments(points, rates)
    return chord + bulge


def _kept(curve: Solution, fitted: Problem, new: Problem, n_labels: float, heights: np.ndarray) -> np.ndarray:
    """What the decoders gain over p(y|z) on the new samples, interpolated at each fitted relevance."""
    after = np.searchsorted(relevance := _points(curve)[2], heights)
    points = np.unique(np.concatenate([after - 1, after]).clip(0, len(relevance) - 1))
    encoders = (np.asarray(curve[int(point)].encoder) for point in points)
    gains = [held_out_relevance(fitted, encoder, n_labels, new, encoder) for encoder in encoders]
    return np.interp(heights, relevance[points], gains)


def as_counts(given: Any) -> Counts:
    """`Samples`, `Counts` or a table, checked for resampling."""
    counts = counts_of("samples", given)
    found = {"samples": (counts.n_samples, LEAST_SAMPLES)}
    if counts.groups is not None and not counts.is_sequence:
        found["groups"] = len(np.unique(counts.groups[counts.weights > 0])), LEAST_GROUPS
    for name, (number, least) in found.items():
        if number < least:
            raise ValueError(f"{number:.0f} {name} are too few to estimate from; it takes at least {least}")
    return counts


def hold_out(counts: Counts, share: float, seed: int) -> tuple[Counts, Counts]:
    """Set each sample aside with chance `share`."""
    aside = np.random.default_rng(seed).binomial(counts_of("samples", counts).sizes, share)
    if not 0 < aside.sum() < counts.sizes.sum():
        raise ValueError(f"{counts.n_samples:.0f} samples are too few for --holdout {share:g}")
    return counts.split(aside)


def folds(counts: Counts, n_parts: int, rng: np.random.Generator) -> Iterator[tuple[Counts, Counts]]:
    """The rest and the part, for each of at most so many parts. One that has no label is passed over."""
    left, groups = counts.sizes, counts.groups
    if counts.is_sequence and groups is not None and groups.max() + 1 < ENOUGH_TRIALS:
        groups = np.arange(len(left)) * n_parts // len(left)
    elif groups is not None:
        groups = rng.permutation(groups.max() + 1)[groups] % n_parts
    for index in range(n_parts):
        aside = rng.binomial(left, 1 / (n_parts - index)) if groups is None else left * (groups == index)
        left, (rest, part) = left - aside, counts.split(aside)
        if rest.n_labels and part.n_labels:
            yield rest, part


def _shuffled(counts: Counts, rng: np.random.Generator) -> tuple[Counts, float]:
    """The samples with x shuffled within each z, and a factor on their information, which falls as 1/n."""
    scale = min(MOST_SHUFFLED / counts.sizes.sum(), 1.0)
    copies = counts.sizes if scale == 1 else rng.binomial(counts.sizes, scale)
    rows = np.repeat(np.arange(len(copies)), copies * (counts.y >= 0).any(1))
    x, z, weights = counts.x[rows], counts.z[rows], counts.weights[rows] / counts.sizes[rows]
    x[np.argsort(z, kind="stable")] = x[np.lexsort((rng.random(len(rows)), z))]
    return replace(counts, x=x, y=counts.y[rows], z=z, weights=weights, groups=None), scale
