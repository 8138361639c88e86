"""The pure function behind every solve: one table and one trade-off in, a solution out."""

from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from ibjax.bottleneck.model.encoder import EncoderWeights, finish
from ibjax.bottleneck.model.evaluation import measure
from ibjax.bottleneck.model.precision import NOTICEABLE, loses_precision
from ibjax.bottleneck.model.rule import DirectRule
from ibjax.bottleneck.model.solution import Solution
from ibjax.bottleneck.model.tradeoff import Tradeoff
from ibjax.bottleneck.solvers.continuation import WarmStart
from ibjax.bottleneck.solvers.protocol import Options, Outcome
from ibjax.numerics import flow, xp
from ibjax.numerics.safe import entropy, epsilon, normalise, with_value
from ibjax.numerics.status import Status, status_of
from ibjax.tables import kernel
from ibjax.tables.base import Block, Table

SHORT_TABLE = 64
"""The encoder is stored when the table has at most this many rows, or no more rows than columns: it is then
about as small as the weights that give it."""


class Setting(NamedTuple):
    """A point's inputs. Invalid ones are replaced by harmless ones, and their lane takes no step."""

    rule: DirectRule
    tradeoff: Tradeoff
    options: Options
    valid: Array


class Found(NamedTuple):
    outcome: Outcome
    lossless_entropy: Array | None
    """That of `ClosedForm`."""


def solve_point(
    table: Table, tradeoff: Tradeoff, options: Options, warm: WarmStart | None = None
) -> tuple[Solution, Outcome]:
    """The solution has no labels or derivatives yet, and its decoder has an axis for Z."""
    setting = check(table, tradeoff, options)
    return _describe(setting, tradeoff, _find(setting, warm))


def find_point(table: Table, tradeoff: Tradeoff, options: Options, warm: WarmStart | None) -> Found:
    """The first half of `solve_point`: the solver's work."""
    return _find(check(table, tradeoff, options), warm)


def describe_point(
    table: Table, tradeoff: Tradeoff, options: Options, found: Found
) -> tuple[Solution, Outcome]:
    """The second half: the figures and the status."""
    return _describe(check(table, tradeoff, options), tradeoff, found)


def _describe(setting: Setting, tradeoff: Tradeoff, found: Found) -> tuple[Solution, Outcome]:
    """`tradeoff` is the caller's, even if it is invalid."""
    options, outcome = setting.options, found.outcome
    figures, noise = report(setting.rule, setting.tradeoff, outcome)
    figures["history"] = options.history and _filled(outcome.progress.history)
    if not isinstance(figures["_encoder"], EncoderWeights):
        figures["_row_mass"] = setting.rule.source.rows.unpad(setting.rule.source.row_mass())
    figures["gap"], status, limit_binds = diagnose(setting, found, figures, noise)
    solution = Solution(
        **flow.branch(setting.valid, lambda: figures, lambda: jax.tree.map(_blanked, figures)),
        **tradeoff._asdict(),
        converged=status == Status.SUCCESS.value,
        status=status,
        steps=outcome.progress.steps,
        n_active=xp.where(setting.valid, outcome.n_active, 0),
        limit_binds=setting.valid & limit_binds,
    )
    return _widened(solution, outcome, options.n_clusters)


def check(table: Table, tradeoff: Tradeoff, options: Options) -> Setting:
    valid = table.is_valid() & tradeoff.is_valid & (options.limits.tol > 0)
    valid &= options.init is None or xp.isfinite(xp.sum(options.init))
    zero = tradeoff.lam.dtype.type(0)
    # Apart from the table's check, so that the compiler can fold a constant trade-off into the program.
    tradeoff = flow.select(tradeoff.is_valid, tradeoff, Tradeoff(zero, zero, zero + 1))
    options = replace(options, limits=options.solver._limits(options))
    return Setting(DirectRule.of(table, tradeoff), tradeoff, options, valid)


def _find(setting: Setting, warm: WarmStart | None) -> Found:
    rule, tradeoff, options, valid = setting
    known = options.solver._closed_form(rule, tradeoff, options, warm)
    is_known, progress = known.applies | ~valid, known.outcome.progress

    def run() -> Outcome:
        # Compiled code comes here even if the closed form applies, but takes no step.
        limits = options.limits._replace(max_steps=xp.where(is_known, 0, options.limits.max_steps))
        unfilled = progress._replace(history=xp.full_like(progress.history, np.nan))
        found = options.solver._run(rule, replace(options, limits=limits), warm, unfilled)
        return found.filled(known.outcome)

    return Found(flow.branch(is_known, lambda: known.outcome, run), known.lossless_entropy)


def report(
    rule: DirectRule, tradeoff: Tradeoff, outcome: Outcome, moving: bool = False
) -> tuple[dict[str, Any], Array]:
    """The fields of a `Solution` that have derivatives, and H(U|X).

    With `moving`, a solver's own encoder takes its derivatives from the state.
    """
    rows, state, encoder = rule.source.rows, outcome.state, outcome.encoder
    weights, prior = rule.weights(state), normalise(xp.sum(state, (0, 1)))
    prior = xp.where(tradeoff.is_hard, xp.one_hot(xp.argmax(prior), len(prior), prior.dtype), prior)
    remainder, is_rounded = xp.past_float32(weights), tradeoff.is_hard & ~outcome.may_mix  # type: ignore[operator]
    lazy = EncoderWeights(weights - remainder, remainder, prior, is_rounded, tradeoff.is_hard, outcome.labels)

    def encode(block: Block, own: Array | None) -> Array:
        if own is None:
            return lazy.encode(block)
        if moving:
            logits = block.average(kernel.flat(weights))
            own = with_value(normalise(own * xp.exp(logits - xp.stop_gradient(logits)), 1), own)
        return finish(block, own, lazy.prior, lazy.hard)

    stored: Array | EncoderWeights = lazy
    if encoder is None and rows.n_rows > max(SHORT_TABLE, rule.source.marginal.size):
        figures, noise, _ = measure(rule.source, lazy.encode)
    else:
        own = None if encoder is None else rows.pad(encoder)
        whole = kernel.per_row(rows, encode, own)
        figures, noise, _ = measure(rule.source, lambda _, part: part, whole)
        stored = rows.unpad(whole)
    objective = tradeoff.lam * figures.relevance - tradeoff.cost * (
        figures.rate + (1 - tradeoff.alpha) * noise
    )
    return {**vars(figures), "objective": objective, "_encoder": stored}, noise


def diagnose(
    setting: Setting, found: Found, figures: dict[str, Any], noise: Array
) -> tuple[Array, Array, Array]:
    """The gap, the status, and whether the limit on clusters binds. `noise` is H(U|X)."""
    rule, tradeoff, options, valid = setting
    outcome, tol = found.outcome, options.limits.tol
    # Rate is at least relevance, which is at most I(X;Y|Z).
    simple = xp.maximum(tradeoff.lam - tradeoff.cost, 0) * rule.source.information()
    upper = xp.where(tradeoff.is_capped, simple, xp.minimum(rule.in_bits(outcome.bound), simple))
    gap = xp.maximum(upper - figures["objective"], 0)
    gap = xp.where((tradeoff.alpha < 1) | xp.isnan(gap), np.inf, gap)

    binds = (outcome.n_active >= options.n_clusters) | outcome.limit_active
    binds &= gap > xp.minimum(tol, NOTICEABLE) + 64 * epsilon(gap.dtype)
    # Decided in Python, these keep a local solver's pricing out of a program that reads only `status`.
    binds = binds if options.n_clusters < rule.source.rows.n_rows else xp.FALSE
    too_few = binds & outcome.limit_active if options.may_widen else xp.FALSE
    imprecise = loses_precision(rule, tradeoff, tol, figures["rate"], noise)
    if found.lossless_entropy is not None:
        shortfall = found.lossless_entropy - entropy(figures["cluster_mass"], 0)
        imprecise |= ~binds & (shortfall > xp.maximum(tol, NOTICEABLE))
    finite = xp.isfinite(figures["objective"] + xp.sum(outcome.state))
    return gap, status_of(valid, finite, outcome.converged, imprecise, too_few), binds & (gap < np.inf)


def _filled(history: Array) -> Array:
    """A step that made no new iterate repeats the value before it."""
    return history[xp.cummax(xp.where(xp.isnan(history), 0, xp.arange(len(history), history)))]


def _blanked(leaf: Array) -> Array:
    return xp.full_like(leaf, np.nan) if leaf.dtype.kind == "f" else leaf


def _widened(solution: Solution, outcome: Outcome, n_clusters: int) -> tuple[Solution, Outcome]:
    """With the empty clusters that NumPy left out, each a copy of the one that it kept."""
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
