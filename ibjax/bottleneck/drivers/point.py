"""The pure function behind every solve: one table and one trade-off in, a solution out."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np
from jax import Array

from ibjax.bottleneck.drivers.report import report
from ibjax.bottleneck.model.rule import DirectRule, trimmed
from ibjax.bottleneck.model.solution import Solution
from ibjax.bottleneck.model.tradeoff import Tradeoff
from ibjax.bottleneck.solvers.protocol import Options, Outcome
from ibjax.fixed_point.update import Progress
from ibjax.numerics import flow, xp
from ibjax.numerics.safe import epsilon
from ibjax.numerics.status import Status, status_of
from ibjax.tables.base import Table

NOTICEABLE_GAP = 1e-5
"""However loose the tolerance, a gap this large shows that a full set of clusters is too few."""


def solve_point(table: Table, tradeoff: Tradeoff, options: Options) -> tuple[Solution, Outcome]:
    """The solution has no labels or derivatives yet, and its decoder has an axis for Z."""
    start = options.state if options.encoder is None else options.encoder
    valid = table.is_valid() & tradeoff.is_valid & (options.limits.tol > 0) & xp.isfinite(xp.sum(start))
    given, zero = tradeoff, tradeoff.lam.dtype.type(0)
    tradeoff = flow.select(valid, tradeoff, Tradeoff(zero, zero, zero + 1))
    rule = DirectRule.of(table, tradeoff)
    outcome = _run(rule, options, tradeoff.is_trivial | options.is_trivial)

    floats, _ = report(rule, tradeoff, outcome.state, outcome.encoder)
    gap = _gap(rule, tradeoff, outcome.bound, floats["objective"])
    status = status_of(valid, xp.isfinite(floats["objective"] + xp.sum(outcome.state)), outcome.converged)
    noticeable = gap > xp.minimum(options.limits.tol, NOTICEABLE_GAP) + 64 * epsilon(gap.dtype)
    is_full = (outcome.n_active >= options.n_clusters) & (options.n_clusters < table.shape[0])
    floats |= {"gap": gap, "history": options.history and _filled(outcome.progress.history)}
    solution = Solution(
        **flow.branch(valid, lambda: floats, lambda: jax.tree.map(_blanked, floats)),
        **given._asdict(),
        converged=status == Status.SUCCESS.value,
        status=status,
        steps=outcome.progress.steps,
        n_active=xp.where(valid, outcome.n_active, 0),
        limit_binds=valid & is_full & noticeable & (gap < np.inf),
    )
    return _widened(solution, outcome, options.n_clusters)


def _run(rule: DirectRule, options: Options, trivial: Array) -> Outcome:
    """The solver's outcome; or the constant encoder, at no cost, where that is known to be best."""
    progress = Progress(xp.int32(0), xp.full_like(rule.beta, np.nan, shape=options.history or 0))
    limits = options.limits._replace(max_steps=xp.where(trivial, 0, options.limits.max_steps))

    def constant() -> Outcome:
        state = rule.source.constant_state(options.n_clusters)
        spent = progress._replace(history=xp.zeros_like(progress.history))
        if not options.solver._carries_encoder:
            return Outcome.of_distinct(trimmed(state, options.n_clusters), xp.TRUE, 0 * rule.beta, spent)
        encoder = xp.resized(xp.ones_like(state, shape=(rule.source.rows.n_rows, 1)), options.n_clusters)
        return Outcome.of_distinct(state, xp.TRUE, 0 * rule.beta, spent)._replace(encoder=encoder)

    return flow.branch(
        trivial, constant, lambda: options.solver._run(rule, replace(options, limits=limits), progress)
    )


def _gap(rule: DirectRule, tradeoff: Tradeoff, bound: Array, objective: Array) -> Array:
    # Rate is at least relevance, which is at most I(X;Y|Z).
    simple = xp.maximum(tradeoff.lam - tradeoff.cost, 0) * rule.source.information()
    upper = xp.where(tradeoff.is_capped, simple, xp.minimum(rule.in_bits(bound), simple))
    gap = xp.maximum(upper - objective, 0)
    return xp.where((tradeoff.alpha < 1) | xp.isnan(gap), np.inf, gap)


def _filled(history: Array) -> Array:
    """A step that made no new iterate repeats the value before it."""
    return history[xp.cummax(xp.where(xp.isnan(history), 0, xp.arange(len(history), history)))]


def _blanked(leaf: Array) -> Array:
    return leaf if leaf.dtype == bool else xp.full_like(leaf, np.nan)


def _widened(solution: Solution, outcome: Outcome, n_clusters: int) -> tuple[Solution, Outcome]:
    """With the empty clusters that the solver left out, each a copy of the one that it kept."""
    width = outcome.state.shape[-1]
    if width == n_clusters:
        return solution, outcome
    slots = xp.arange(n_clusters, outcome.state)
    source = xp.minimum(slots, width - 1)

    def widen(leaf: Any) -> Array:
        return leaf.take(source, -1) if leaf.ndim else leaf

    mass, encoder, state = jax.tree.map(widen, (solution.cluster_mass, solution._encoder, outcome.state))
    solution = replace(solution, decoder=solution.decoder[source], cluster_mass=mass, _encoder=encoder)
    return solution, outcome._replace(state=state, leader=slots)
