"""The solver behind `quantize`."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from jax import Array

from ibjax.bottleneck.model.rule import DirectRule, count_live, is_live
from ibjax.bottleneck.solvers.hard import exact
from ibjax.bottleneck.solvers.hard.annealing import anneal
from ibjax.bottleneck.solvers.hard.lossless import classes_of
from ibjax.bottleneck.solvers.hard.partition import Partition, work_of_moves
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
    default_max_steps: ClassVar[int] = 100_000
    _places_rows: ClassVar[bool] = True

    def _usual_work(self, n_rows: int, n_columns: int, n_clusters: int) -> Work:
        return work_of_moves(n_rows, n_columns, n_clusters, 1 if n_columns == 2 else USUAL_STEPS)

    def _run(self, rule: DirectRule, options: Options, progress: Progress) -> Outcome:
        found, converged, progress = most_relevant(rule, options, progress)
        found = found.pooled(classes_of(found.state, options.n_clusters, options.precision).labels)
        if _is_binary(rule):
            odds = safe_log(found.state[0, 0]) - safe_log(found.state[1, 0])
            found = found.by_falling(xp.where(is_live(found.state).ravel(), odds, -np.inf))
        else:
            found = found.by_falling(found.mass)
        outcome = Outcome.of_distinct(found.state, converged, rule.beta * np.inf, progress)
        return outcome._replace(labels=_with_empty_rows(rule, found))


def most_relevant(
    rule: DirectRule, options: Options, progress: Progress
) -> tuple[Partition, Array, Progress]:
    """The best partition that is found, in no order, and whether the search ended."""
    source, width, limits = rule.source, options.n_clusters, options.limits
    if width >= source.rows.n_rows:
        labels = xp.arange(source.rows.n_rows, source.marginal)
    elif _is_binary(rule):
        labels = exact.best_intervals(source, width)
    elif exact.has_few_rows(source):
        labels = exact.best_subsets(rule._replace(beta=rule.beta * np.inf), width)
    else:
        state, steps = anneal(rule, width, options.seed, limits.max_steps // 2)
        best = best_partition(
            rule, [state], limits, progress._replace(steps=steps), options.seed, joins=False
        )
        progress = progress._replace(steps=xp.minimum(best.progress.steps, limits.max_steps))
        return Partition(best.labels, best.state), best.converged, progress  # type: ignore[arg-type]
    return Partition.of(rule, source.rows.pad(labels), width), xp.TRUE, progress


def _is_binary(rule: DirectRule) -> bool:
    return rule.source.marginal.shape[:2] == (2, 1)


def _with_empty_rows(rule: DirectRule, found: Partition) -> Array:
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
    return xp.where(is_filled | in_order, spread, xp.argmax(found.mass))
