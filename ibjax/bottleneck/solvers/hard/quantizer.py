"""The solver behind `quantize`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from jax import Array

from ibjax.bottleneck.model.rule import DirectRule, count_live, is_live
from ibjax.bottleneck.solvers.basin_hopping import Trial
from ibjax.bottleneck.solvers.hard import exact, runs
from ibjax.bottleneck.solvers.hard.annealing import anneal
from ibjax.bottleneck.solvers.hard.lossless import classes_of
from ibjax.bottleneck.solvers.hard.partition import Moves, Partition, work_of_moves
from ibjax.bottleneck.solvers.hard.search import best_partition, known_trial
from ibjax.bottleneck.solvers.protocol import ClosedForm, Options, Outcome, Solver
from ibjax.fixed_point.update import Limits, Progress
from ibjax.numerics import xp
from ibjax.numerics.safe import floor, safe_log
from ibjax.runtime.engine import Work

USUAL_STEPS = 1000
"""Of annealing and the moves that follow it."""
ROWS_A_BREAK = 5
"""Rows run in order if, beyond one run for each cluster, under one row in this many begins a new run."""


@dataclass(frozen=True)
class Quantizer(Solver):
    contiguous: bool = False
    symmetric: bool = False
    default_max_steps: ClassVar[int] = 100_000

    def _work(self, n_rows: int, n_columns: int, n_clusters: int) -> Work:
        if self.contiguous or (self.symmetric and n_columns == 2):
            # Compiled code cannot skip the runs that would start after they end.
            return Work(n_rows * n_columns * runs.ENDS_AT_ONCE, can_repay=False, peak=n_rows * n_clusters)
        return work_of_moves(n_rows, n_columns, n_clusters, 1 if n_columns == 2 else USUAL_STEPS)

    def _closed_form(self, rule: DirectRule, tradeoff: Any, options: Options, warm: Any) -> ClosedForm:
        known = super()._closed_form(rule, tradeoff, options, warm)
        labels = xp.zeros_like(rule.beta, np.int32, shape=rule.source.rows.n_rows)
        return known._replace(outcome=known.outcome._replace(labels=labels))

    def _run(self, rule: DirectRule, options: Options, warm: Any, progress: Progress) -> Outcome:
        rows, width, start = rule.source.rows, options.n_clusters, options.init_state(rule)
        search = width, options.limits, progress, options.seed, [] if start is None else [start]
        if self.symmetric:
            best = self._mirrored(rule, *search)
        elif self.contiguous:
            best = known_trial(rule, runs.best_runs(rule.source.cells(), width), width, progress)
        else:
            best = most_relevant(rule, *search)
        found = Partition(best.labels, best.state)  # type: ignore[arg-type]
        found, labels = (
            (found, rows.unpad(found.labels)) if self.symmetric else self._numbered(rule, found, options)
        )
        progress = progress._replace(steps=xp.minimum(best.progress.steps, options.limits.max_steps))
        return Outcome.of_distinct(found.state, best.converged, best.bound, progress, labels=labels)

    def _numbered(self, rule: DirectRule, found: Partition, options: Options) -> tuple[Partition, Array]:
        """With the clusters that predict alike joined, and in the promised order; and its labels [X]."""
        found = found.pooled(classes_of(found.state, options.n_clusters, options.precision).labels)
        if self.contiguous:
            alike = _with_empty_rows(rule, found, are_runs=True)
            labels = xp.pad((alike[1:] != alike[:-1]).cumsum(dtype=np.int32), (1, 0))
            return Partition.of(rule, rule.source.rows.pad(labels), options.n_clusters), labels
        odds = xp.where(
            is_live(found.state).ravel(), safe_log(found.state[0, 0]) - safe_log(found.state[-1, 0]), -np.inf
        )
        found = found.by_falling(odds if _is_binary(rule) else found.mass)
        return found, _with_empty_rows(rule, found, are_runs=False)

    def _mirrored(
        self,
        rule: DirectRule,
        width: int,
        limits: Limits,
        progress: Progress,
        seed: Array,
        starts: list[Array],
    ) -> Trial:
        source = rule.source
        is_exact = self.contiguous or min(width, source.rows.n_rows) == 1
        if not is_exact and _is_binary(rule):
            return known_trial(rule, exact.best_mirrored_intervals(source, width), width, progress)
        if not is_exact and exact.has_few_pairs(source):
            return known_trial(rule, exact.best_mirrored_subsets(rule, width), width, progress)
        found = known_trial(rule, runs.best_mirrored_runs(source.cells(), width), width, progress)
        if is_exact:
            return found
        return best_partition(rule, [*starts, found.state], limits, progress, seed, Moves(mirrors=True))


def most_relevant(
    rule: DirectRule,
    width: int,
    limits: Limits,
    progress: Progress,
    seed: Array,
    starts: Sequence[Array] = (),
) -> Trial:
    """The best partition that is found, in no order."""
    source = rule.source
    if width >= source.rows.n_rows:
        labels = xp.arange(source.rows.n_rows, source.marginal)
    elif _is_binary(rule):
        labels = exact.best_intervals(source, width)
    elif exact.has_few_rows(source):
        labels = exact.best_subsets(rule._replace(beta=rule.beta * np.inf), width)
    else:
        state, steps = anneal(rule, width, seed, limits.max_steps // 2)
        return best_partition(rule, [*starts, state], limits, progress.advanced(steps), seed, Moves())
    return known_trial(rule, labels, width, progress)


def _is_binary(rule: DirectRule) -> bool:
    return rule.source.marginal.shape[:2] == (2, 1)


def _with_empty_rows(rule: DirectRule, found: Partition, are_runs: bool) -> Array:
    """Labels [X]. An empty row takes its nearest neighbour's if the rows run in order, as a histogram's do.

    Otherwise it joins the heaviest cluster.
    """
    rows = rule.source.rows
    labels, mass = rows.unpad(found.labels), rows.unpad(rule.source.row_mass())
    is_filled, index, last = mass > floor(mass.dtype), xp.arange(len(mass), mass), len(mass) - 1
    before = xp.cummax(xp.where(is_filled, index, -1))
    after = last - xp.cummax(xp.where(is_filled[::-1], index, -1))[::-1]
    takes_before = (before >= 0) & ((after > last) | (index - before <= after - index))
    spread = labels[xp.where(takes_before, before, xp.minimum(after, last))]
    n_breaks = xp.count(spread[1:] != spread[:-1]) + 1 - count_live(found.state)
    in_order = ROWS_A_BREAK * n_breaks < xp.count(is_filled)
    return xp.where(is_filled | in_order | are_runs, spread, xp.argmax(found.mass))
