"""The true curve from samples: the fitted one, less the bias that a jackknife finds at each rate."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np

from ibjax.bottleneck.drivers.given_rate.solve_at import solve_at_rate
from ibjax.bottleneck.drivers.options import as_seed
from ibjax.bottleneck.drivers.sweep import sweep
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
    counts, asked = as_counts(samples), None
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level!r}")
    with reporting("estimating", progress) as report:
        if rate is not None:
            problem, rate = problem_of(counts), as_numbers("rate", rate, 0, 1).astype(float)
            asked = solve_at_rate(problem, rate, n_clusters=n_clusters, solver=QuickSearch(), progress=False)
            asked = replace(asked, rate=rate)
        return corrected(counts, asked, level, n_clusters, key, report)


def corrected(counts: Counts, asked: Any, level: float, limit: Any, key: Any, report: Report) -> Estimate:
    """At the rates of the points `asked`; or with None, of the default grid. `limit` is on clusters."""
    from scipy.special import stdtrit

    curve = _swept(problem_of(counts), None, limit)
    asked = asked or curve
    rate, fitted = np.asarray(asked.rate, float), np.asarray(asked.relevance, float).ravel()
    rng, rates = np.random.default_rng(int(as_seed(key))), rate.ravel()
    table_of = partial(problem_of, dtype=curve.rate.dtype)
    is_large = np.prod(counts.shape, dtype=float) > LARGE_TABLE
    n_parts, n_shuffles = (FEW_PARTS, FEW_SHUFFLES) if is_large else (N_PARTS, N_SHUFFLES)
    grid = np.asarray(curve.beta)[: np.count_nonzero(curve.rate <= rates.max()) + SPARE_POINTS]
    whole, shares, changes, held_out, chances = _at(curve, rates), [], [], [], []
    for rest, part in _folds(counts, n_parts, rng):
        own = _swept(table := table_of(rest), grid, limit)
        shares.append(part.sizes.sum() / counts.sizes.sum())
        changes.append(_at(own, rates) - whole)
        held_out.append(_kept(own, table, table_of(part), rest.n_labels, rates))
        report(len(shares), n_parts + n_shuffles)
    for done in range(n_shuffles):
        shuffled, scale = _shuffled(counts, rng)
        chances.append(scale * _at(_swept(table_of(shuffled), None, limit), rates))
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
    after = np.searchsorted(rate := np.maximum.accumulate(curve.rate), rates)
    points = np.unique(np.concatenate([after - 1, after]).clip(0, len(rate) - 1))
    encoders = (np.asarray(curve[int(point)].encoder) for point in points)
    gains = [held_out_relevance(fitted, encoder, n_labels, new, encoder) for encoder in encoders]
    return np.interp(rates, rate[points], gains)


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


def _folds(counts: Counts, n_parts: int, rng: np.random.Generator) -> Iterator[tuple[Counts, Counts]]:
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
