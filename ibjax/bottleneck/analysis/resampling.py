"""Splitting samples into parts that are independent of each other, and shuffling them."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ibjax.bottleneck.model.chance import are_counts
from ibjax.bottleneck.model.labels import Labels
from ibjax.bottleneck.model.problem import Problem, problem_of
from ibjax.bottleneck.model.sampled import Samples
from ibjax.bottleneck.model.samples import Coded
from ibjax.labelled.crosstab import count_table
from ibjax.numerics.checks import is_traced
from ibjax.tables.build import cells_of, is_sparse

LEAST_SAMPLES, LEAST_GROUPS = 10, 4
ENOUGH_TRIALS = 10
"""With fewer, a sequence is cut into blocks."""
MOST_SHUFFLED = 2_000_000


def as_samples(given: Any) -> Samples:
    """Checked for resampling."""
    if isinstance(given, Problem):
        raise ValueError(
            "a Problem has forgotten its number of samples; give Samples, or a table of whole counts"
        )
    if is_traced(given._weights if isinstance(given, Samples) else given):
        raise ValueError("estimate runs on the host: call it outside jit, vmap and grad")
    samples = given if isinstance(given, Samples) else _of_table(given)
    if not are_counts(samples._weights):
        raise ValueError("the weights must be whole counts of samples, but they have fractions")
    if (total := samples._weights.sum(dtype=float)) < LEAST_SAMPLES:
        raise ValueError(
            f"{total:.0f} samples are too few to estimate from; it takes at least {LEAST_SAMPLES}"
        )
    if samples._groups is not None and not samples._is_sequence:
        n_groups = len(np.unique(samples._groups[samples._weights > 0]))
        if n_groups < LEAST_GROUPS:
            raise ValueError(
                f"{n_groups} groups are too few to estimate from; it takes at least {LEAST_GROUPS}"
            )
    return samples


def _of_table(table: Any) -> Samples:
    table = table if is_sparse(table) else count_table("samples", table, 2, 3)[0]
    cells = cells_of("samples", table, 2, 3)
    rows, labels = (
        np.arange(len(cells.mass)),
        Labels(z=tuple(range(cells.shape[2])) if table.ndim == 3 else None),
    )
    return Samples._of(Coded(rows, cells.cell, 0 * rows, cells.shape, labels, len(rows), None), cells.mass)


def table_of(samples: Samples, weights: np.ndarray) -> Problem:
    return problem_of(samples._coded, weights, samples._task_weights, samples._problem.dtype)


def parts(samples: Samples, n_parts: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """The weights [n] of each of at most so many parts. One that has no label is passed over."""
    for part in _dealt(samples, n_parts, rng):
        if 0 < part[samples._coded.sample].sum() < samples._weights[samples._coded.sample].sum():
            yield part


def _dealt(samples: Samples, n_parts: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    weights, groups = samples._weights.astype(np.int64), samples._groups
    if groups is None:
        for left in range(n_parts, 0, -1):
            part = rng.binomial(weights, 1 / left)
            weights = weights - part
            yield part
        return
    if samples._is_sequence and groups.max() + 1 < ENOUGH_TRIALS:
        place = np.arange(len(weights)) * n_parts // len(weights)
    else:
        place = rng.permutation(groups.max() + 1)[groups] % n_parts
    yield from (weights * (place == index) for index in range(n_parts))


def shuffled(samples: Samples, rng: np.random.Generator) -> tuple[Problem, float]:
    """The table with x shuffled within each z, and a factor on its information, which falls as 1/n."""
    coded, weights = samples._coded, samples._weights.astype(np.int64)
    scale = min(MOST_SHUFFLED / weights.sum(), 1.0)
    weights = weights if scale == 1 else rng.binomial(weights, scale)
    # A sample keeps one x for all its tasks.
    n_sides = coded.shape[2] // (coded.n_tasks or 1)
    x, side = np.zeros((2, coded.n_samples), int)
    x[coded.sample], side[coded.sample] = coded.cell[0], coded.cell[2] % n_sides
    weights = weights * (np.bincount(coded.sample, minlength=coded.n_samples) > 0)
    origin, repeats = np.repeat(np.arange(coded.n_samples), weights), weights[coded.sample]
    moved = np.empty_like(origin)
    moved[np.argsort(side[origin], kind="stable")] = x[origin][
        np.lexsort((rng.random(len(origin)), side[origin]))
    ]
    entry = np.repeat(np.arange(len(repeats)), repeats)
    copy = np.arange(len(entry)) - (repeats.cumsum() - repeats)[entry]
    sample = (weights.cumsum() - weights)[coded.sample[entry]] + copy
    cell = moved[sample], coded.cell[1][entry], coded.cell[2][entry]
    single = coded._replace(sample=sample, cell=cell, task=coded.task[entry], n_samples=len(origin))
    return problem_of(single, np.ones(len(origin), int), samples._task_weights, samples._problem.dtype), scale
