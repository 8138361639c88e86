"""The pure function behind every solve: one table and one trade-off in, a solution out."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np
from jax import Array

from ibjax.bottleneck.drivers import diagnosis
from ibjax.bottleneck.drivers.report import report
from ibjax.bottleneck.model.encoder import UNPLACED
from ibjax.bottleneck.model.rule import DirectRule, trimmed
from ibjax.bottleneck.model.solution import Solution
from ibjax.bottleneck.model.tradeoff import Tradeoff
from ibjax.bottleneck.solvers.hard.lossless import can_compare, classes_of
from ibjax.bottleneck.solvers.hard.partition import Partition
from ibjax.bottleneck.solvers.protocol import Options, Outcome
from ibjax.fixed_point.update import Progress, default_tol
from ibjax.numerics import flow, xp
from ibjax.numerics.safe import entropy, epsilon
from ibjax.numerics.status import Status, status_of
from ibjax.tables.base import Table


def solve_point(table: Table, tradeoff: Tradeoff, options: Options) -> tuple[Solution, Outcome]:
    """The solution has no labels or derivatives yet, and its decoder has an axis for Z."""
    start = options.state if options.encoder is None else options.encoder
    valid = table.is_valid() & tradeoff.is_valid & (options.limits.tol > 0) & xp.isfinite(xp.sum(start))
    given, zero = tradeoff, tradeoff.lam.dtype.type(0)
    tradeoff = flow.select(valid, tradeoff, Tradeoff(zero, zero, zero + 1))
    rule, options = DirectRule.of(table, tradeoff), _sharpened(options)
    outcome, lossless_entropy = _run(rule, tradeoff, options)

    floats, noise = report(rule, tradeoff, outcome)
    gap, tol = _gap(rule, tradeoff, outcome.bound, floats["objective"]), options.limits.tol
    is_full = (outcome.n_active >= options.n_clusters) | outcome.limit_active
    noticeable = gap > xp.minimum(tol, diagnosis.NOTICEABLE) + 64 * epsilon(gap.dtype)
    binds = is_full & noticeable & (options.n_clusters < table.shape[0])
    # A local solver that is cut short has not yet merged its duplicates.
    too_few = binds & options.may_widen & (outcome.converged | options.solver.continues)
    may_split = lossless_entropy - entropy(floats["cluster_mass"], 0) > xp.maximum(tol, diagnosis.NOTICEABLE)
    imprecise = (may_split & ~binds) | diagnosis.is_blurred(rule, tradeoff, tol, floats["rate"], noise)
    finite = xp.isfinite(floats["objective"] + xp.sum(outcome.state))
    status = status_of(valid, finite, outcome.converged, imprecise, too_few)
    floats |= {"gap": gap, "history": options.history and _filled(outcome.progress.history)}
    solution = Solution(
        **flow.branch(valid, lambda: floats, lambda: jax.tree.map(_blanked, floats)),
        **given._asdict(),
        converged=status == Status.SUCCESS.value,
        status=status,
        steps=outcome.progress.steps,
        n_active=xp.where(valid, outcome.n_active, 0),
        limit_binds=valid & binds & (gap < np.inf),
    )
    return _widened(solution, outcome, options.n_clusters)


def _sharpened(options: Options) -> Options:
    """The search's default tolerance is that of the arithmetic, which may be finer than the caller's."""
    tol, _, is_default = limits = options.limits
    if not options.solver.continues or tol.dtype != np.float64:
        return options
    is_coarse = is_default & (options.precision > epsilon(tol.dtype))
    return replace(options, limits=limits._replace(tol=xp.where(is_coarse, default_tol(tol.dtype), tol)))


def _run(rule: DirectRule, tradeoff: Tradeoff, options: Options) -> tuple[Outcome, Array]:
    """The solver's outcome; or, at no cost, a partition that is known to be best.

    That is the constant encoder at a small λ, and at λ = 1 the one that joins only rows that predict alike.
    Where β is too steep for the search to tell rows apart, also returns the entropy of that partition.
    """
    source, solver, width = rule.source, options.solver, options.n_clusters
    progress = Progress(xp.int32(0), xp.full_like(rule.beta, np.nan, shape=options.history or 0))
    is_trivial, is_end = tradeoff.is_trivial | options.is_trivial, tradeoff.beta == np.inf
    is_steep = diagnosis.is_steep(rule, tradeoff, options.limits.tol) & solver.continues
    zeros = xp.zeros_like(rule.beta, np.int32, shape=source.rows.n_rows)
    found, is_known, endless = Partition(zeros, source.constant_state(width)), is_trivial, rule.beta * np.inf
    most = xp.where(is_steep & (rule.beta.dtype != np.float64), endless, 0)
    if compares := solver.continues and can_compare(source):
        is_wanted, constant = is_steep & ~tradeoff.is_trivial, found

        def lossless() -> tuple[Partition, Array, Array]:
            labels, fits, had_choice = classes_of(source.cells(), width, options.precision)
            found = Partition.of(rule, source.rows.pad(labels), flow.fit(labels.max() + 2, width))
            found = found.by_falling(found.mass)
            apart = xp.where(had_choice, most, xp.where(fits, entropy(found.mass, 0), endless))
            is_best = is_end & fits & ~had_choice
            return found._replace(labels=source.rows.unpad(found.labels)), is_best, apart

        found, is_best, most = flow.when(is_wanted, lossless, (constant, xp.FALSE, 0 * rule.beta))
        found, is_known = flow.select(is_best, found, constant), is_trivial | is_best

    def known() -> Outcome:
        history = xp.zeros_like(progress.history) + xp.where(is_trivial, 0, source.information())
        bound, spent = xp.where(is_trivial, 0, endless), progress._replace(history=history)
        if not solver._carries_encoder:
            outcome = Outcome.of_distinct(trimmed(found.state, width), xp.TRUE, bound, spent)
            outcome = outcome._replace(candidates=options.candidates)
            return outcome._replace(labels=found.labels if compares or solver._places_rows else None)
        encoder = xp.resized(xp.ones_like(found.state, shape=(source.rows.n_rows, 1)), width)
        return Outcome.of_distinct(found.state, xp.TRUE, bound, spent)._replace(encoder=encoder)

    def sought() -> Outcome:
        limits = options.limits._replace(max_steps=xp.where(is_known, 0, options.limits.max_steps))
        outcome = solver._run(rule, replace(options, limits=limits), progress)
        outcome = outcome._replace(may_mix=is_end & solver.continues & (source.task_mass.size > 1))
        outcome = outcome._replace(candidates=outcome.candidates or options.candidates)
        return outcome._replace(labels=zeros + UNPLACED) if compares else outcome

    return flow.branch(is_known, known, sought), most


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
    return xp.full_like(leaf, np.nan) if leaf.dtype.kind == "f" else leaf


def _widened(solution: Solution, outcome: Outcome, n_clusters: int) -> tuple[Solution, Outcome]:
    """With the empty clusters that the solver left out, each a copy of the one that it kept."""
    width = outcome.state.shape[-1]
    if width == n_clusters:
        return solution, outcome
    slots = xp.arange(n_clusters, outcome.state)
    source = xp.minimum(slots, width - 1)

    def widen(leaf: Any) -> Array:
        return leaf.take(source, -1) if leaf.dtype.kind == "f" else leaf

    mass, encoder, state = jax.tree.map(widen, (solution.cluster_mass, solution._encoder, outcome.state))
    solution = replace(solution, _decoder=solution._decoder[source], cluster_mass=mass, _encoder=encoder)
    return solution, outcome._replace(state=state, leader=slots)
