"""The solver behind `quantize`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from jax import Array

from ibjax.bottleneck.model.rule import DirectRule, count_live, is_live
from ibjax.bottleneck.solvers.hard import exact, runs, symmetric
from ibjax.bottleneck.solvers.hard.annealing import anneal
from ibjax.bottleneck.solvers.hard.lossless import classes_of
from ibjax.bottleneck.solvers.hard.partition import Moves, Partition, work_of_moves
from ibjax.bottleneck.solvers.hard.search import best_partition
from ibjax.bottleneck.solvers.protocol import Options, Outcome, Solver
from ibjax.fixed_point.update import Progress
from ibjax.numerics import xp
from ibjax.numerics.safe import floor, safe_log
from ibjax.runtime.engine import Work

USUAL_STEPS = 1000
ROWS_A_BREAK = 5
"""Rows run in order if, beyond one run for each cluster, under one row in this many begins a new run."""


@dataclass(frozen=True)
class Quantizer(Solver):
    contiguous: bool = False
    symmetric: bool = False
    has_start: bool = False
    default_max_steps: ClassVar[int] = 100_000
    _places_rows: ClassVar[bool] = True

    def _usual_work(self, n_rows: int, n_columns: int, n_clusters: int) -> Work:
        if self.contiguous or (self.symmetric and n_columns == 2):
            # Compiled code cannot skip the runs that would start after they end.
            return Work(n_rows * n_columns * runs.ENDS_AT_ONCE, can_repay=False, peak=n_rows * n_clusters)
        return work_of_moves(n_rows, n_columns, n_clusters, 1 if n_columns == 2 else USUAL_STEPS)

    def _run(self, rule: DirectRule, options: Options, progress: Progress) -> Outcome:
        rows, width, converged = rule.source.rows, options.n_clusters, xp.TRUE
        starts = [options.state] * self.has_start
        if self.symmetric:
            found, converged, progress = _mirrored(rule, options, progress, starts, self.contiguous)
            labels = rows.unpad(found.labels)
        elif self.contiguous:
            found = Partition.of(rule, rows.pad(runs.best_runs(rule.source.cells(), width)), width)
            alike = _with_empty_rows(
                rule, found.pooled(classes_of(found.state, width, options.precision).labels), True
            )
            labels = xp.pad((alike[1:] != alike[:-1]).cumsum(dtype=np.int32), (1, 0))
            found = Partition.of(rule, rows.pad(labels), width)
        else:
            found, converged, progress = most_relevant(rule, options, progress, starts)
            found = found.pooled(classes_of(found.state, width, options.precision).labels)
            odds = safe_log(found.state[0, 0]) - safe_log(found.state[-1, 0])
            found = found.by_falling(
                xp.where(is_live(found.state).ravel(), odds, -np.inf) if _is_binary(rule) else found.mass
            )
            labels = _with_empty_rows(rule, found, False)
        outcome = Outcome.of_distinct(found.state, converged, rule.beta * np.inf, progress)
        return outcome._replace(labels=labels)


Found = tuple[Partition, Array, Progress]
"""A partition, and whether the search for it ended."""


def most_relevant(
    rule: DirectRule, options: Options, progress: Progress, starts: Sequence[Array] = ()
) -> Found:
    """The best partition that is found, in no order."""
    source, width = rule.source, options.n_clusters
    if width >= source.rows.n_rows:
        labels = xp.arange(source.rows.n_rows, source.marginal)
    elif _is_binary(rule):
        labels = exact.best_intervals(source, width)
    elif exact.has_few_rows(source):
        labels = exact.best_subsets(rule._replace(beta=rule.beta * np.inf), width)
    else:
        state, steps = anneal(rule, width, options.seed, options.limits.max_steps // 2)
        return _searched(rule, options, progress._replace(steps=steps), [*starts, state], Moves())
    return Partition.of(rule, source.rows.pad(labels), width), xp.TRUE, progress


def _mirrored(
    rule: DirectRule, options: Options, progress: Progress, starts: list[Array], contiguous: bool
) -> Found:
    source, width = rule.source, options.n_clusters
    is_exact = contiguous or min(width, source.rows.n_rows) == 1
    if not is_exact and _is_binary(rule):
        labels = symmetric.best_for_a_bit(source, width)
    elif not is_exact and symmetric.has_few_pairs(source):
        labels = symmetric.best_subsets(rule, width)
    else:
        labels = runs.best_mirrored_runs(source.cells(), width)
        if not is_exact:
            start = Partition.of(rule, source.rows.pad(labels), width).state
            return _searched(rule, options, progress, [*starts, start], Moves(mirrors=True))
    return Partition.of(rule, source.rows.pad(labels), width), xp.TRUE, progress


def _searched(
    rule: DirectRule, options: Options, progress: Progress, starts: list[Array], moves: Moves
) -> Found:
    best = best_partition(rule, starts, options.limits, progress, options.seed, moves)
    progress = progress._replace(steps=xp.minimum(best.progress.steps, options.limits.max_steps))
    return Partition(best.labels, best.state), best.converged, progress  # type: ignore[arg-type]


def _is_binary(rule: DirectRule) -> bool:
    return rule.source.marginal.shape[:2] == (2, 1)


def _with_empty_rows(rule: DirectRule, found: Partition, are_runs: bool) -> Array:
    """Labels [X]. An empty row takes its nearest neighbour's if the rows run in order, as a histogram's do.

    Otherwise it joins the heaviest cluster.
    """
    rows = rule.source.rows
    labels, mass = rows.unpad(found.labels), rows.unpad(rows.scan(lambda block: (None, block.mass))[1])
    is_filled, index, last = mass > floor(mass.dtype), xp.arange(len(mass), mass), len(mass) - 1
    before = xp.cummax(xp.where(is_filled, index, -1))
    after = last - xp.cummax(xp.where(is_filled[::-1], index, -1))[::-1]
    takes_before = (before >= 0) & ((after > last) | (index - before <= after - index))
    spread = labels[xp.where(takes_before, before, xp.minimum(after, last))]
    n_breaks = xp.count(spread[1:] != spread[:-1]) + 1 - count_live(found.state)
    in_order = ROWS_A_BREAK * n_breaks < xp.count(is_filled)
    return xp.where(is_filled | in_order | are_runs, spread, xp.argmax(found.mass))
