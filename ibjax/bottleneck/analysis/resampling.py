"""Splitting samples into parts that are independent of each other, and shuffling them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ibjax.bottleneck.model.counts import Counts, are_counts
from ibjax.bottleneck.model.labels import Labels
from ibjax.bottleneck.model.problem import Problem
from ibjax.bottleneck.model.samples import Samples
from ibjax.labelled.crosstab import count_table
from ibjax.numerics.checks import is_traced
from ibjax.tables.build import cells_of, is_sparse

LEAST_SAMPLES, LEAST_GROUPS = 10, 4
"""With fewer, the spread of the parts says next to nothing."""
ENOUGH_TRIALS = 10
"""With fewer trials than about one a part, a sequence is cut into blocks."""
MOST_SHUFFLED = 2_000_000
"""Shuffling lists every sample, so more are thinned to bound the memory."""


def as_counts(given: Any) -> Counts:
    """`Samples`, `Counts` or a table, checked for resampling."""
    if isinstance(given, Problem):
        raise ValueError("a Problem has forgotten its number of samples; give Samples, or a table of counts")
    counts = given._counts if isinstance(given, Samples) else given
    if is_traced(counts.weights if isinstance(counts, Counts) else counts):
        raise ValueError("estimate runs on the host: call it outside jit, vmap and grad")
    if is_sparse(counts):
        cells_of("samples", counts, 2, 3)  # It checks them.
    if not isinstance(counts, Counts):
        table = counts.tocoo() if is_sparse(counts) else count_table("samples", counts, 2, 3)[0]
        counts = Counts.of_table(table, Labels())
    if not are_counts(counts.weights):
        raise ValueError("the weights must be whole counts of samples, but they have fractions")
    _require("samples", counts.weights.sum(dtype=float), LEAST_SAMPLES)
    if counts.groups is not None and not counts.is_sequence:
        _require("groups", len(np.unique(counts.groups[counts.weights > 0])), LEAST_GROUPS)
    return counts


def _require(name: str, found: float, least: int) -> None:
    if found < least:
        raise ValueError(f"{found:.0f} {name} are too few to estimate from; it takes at least {least}")


def hold_out(counts: Counts, share: float, seed: int) -> tuple[Counts, Counts]:
    """Set each sample aside with chance `share`."""
    if not are_counts(counts.weights):
        raise ValueError("--holdout needs samples or whole-number counts, and these weights have fractions")
    aside = np.random.default_rng(seed).binomial(counts.weights.astype(np.int64), share).astype(float)
    if not 0 < aside.sum() < counts.weights.sum():
        raise ValueError(f"{counts.weights.sum():.0f} samples are too few for --holdout {share:g}")
    return replace(counts, weights=counts.weights - aside), replace(counts, weights=aside)


def folds(counts: Counts, n_parts: int, rng: np.random.Generator) -> Iterator[tuple[Counts, Counts]]:
    """The rest and the part, for each of at most so many parts. One that has no label is passed over."""
    left, groups = counts.weights.astype(np.int64), counts.groups
    if counts.is_sequence and groups is not None and groups.max() + 1 < ENOUGH_TRIALS:
        groups = np.arange(len(left)) * n_parts // len(left)
    elif groups is not None:
        groups = rng.permutation(groups.max() + 1)[groups] % n_parts
    for index in range(n_parts):
        aside = rng.binomial(left, 1 / (n_parts - index)) if groups is None else left * (groups == index)
        rest, part = replace(counts, weights=counts.weights - aside), replace(counts, weights=aside)
        left = left - aside
        if rest.n_labels and part.n_labels:
            yield rest, part


def shuffled(counts: Counts, rng: np.random.Generator) -> tuple[Counts, float]:
    """The samples with x shuffled within each z, and a factor on their information, which falls as 1/n."""
    weights = counts.weights.astype(np.int64)
    scale = min(MOST_SHUFFLED / weights.sum(), 1.0)
    weights = weights if scale == 1 else rng.binomial(weights, scale)
    rows = np.repeat(np.arange(len(weights)), weights * (counts.y >= 0).any(1))
    x, z = counts.x[rows], counts.z[rows]
    x[np.argsort(z, kind="stable")] = x[np.lexsort((rng.random(len(rows)), z))]
    return replace(counts, x=x, y=counts.y[rows], z=z, weights=np.ones(len(rows), int), groups=None), scale
