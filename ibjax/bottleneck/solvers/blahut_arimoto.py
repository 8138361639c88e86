"""Blahut-Arimoto: the paper's rule and the direct rule, as single steps and as a local solver."""

from dataclasses import dataclass
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from ibjax.bottleneck.model.encoder import finish
from ibjax.bottleneck.model.evaluation import as_encoder, measure
from ibjax.bottleneck.model.problem import as_problem
from ibjax.bottleneck.model.rule import DirectRule
from ibjax.bottleneck.model.tradeoff import Tradeoff, as_tradeoff
from ibjax.bottleneck.solvers.protocol import (
    Outcome,
    Solver,
    Start,
    local_outcome,
    starting_encoder,
    whole_starting_encoder,
)
from ibjax.fixed_point.loop import Iterate, accelerate, iterate
from ibjax.fixed_point.newton import residual_of
from ibjax.fixed_point.update import Limits, Progress
from ibjax.numerics.safe import LN2, safe_log
from ibjax.tables import kernel
from ibjax.tables.base import Block, Table

RULES = ("direct", "paper")
HANDOVER = 1e-3
"""The accelerated paper's rule follows its own path down to this error, so that it keeps its optimum."""


@dataclass(frozen=True)
class BlahutArimoto(Solver):
    """The local solver: iterates one rule to a fixed point, which may be a local optimum (see `gap`).

    `rule` is "direct" or "paper". `accelerate` adds Newton steps, each kept only if the objective's
    lower bound does not fall; None means on for "direct" and off for "paper".

    >>> import ibjax
    >>> found = ibjax.solve([[45, 5], [5, 45]], beta=5, solver=BlahutArimoto("paper"))
    >>> round(float(found.relevance), 4)
    0.5306
    """

    rule: str = "direct"
    accelerate: bool | None = None
    default_max_steps: ClassVar[int] = 100_000

    def __post_init__(self) -> None:
        _check_rule(self.rule)

    def _run(self, rule: DirectRule, start: Start, limits: Limits, progress: Progress) -> Outcome:
        accelerated = self.rule == "direct" if self.accelerate is None else self.accelerate
        encoder = None
        if self.rule == "paper":
            # One step is kept back, since the state alone stands for the encoder one step on.
            handover = Limits(jnp.maximum(limits.tol, HANDOVER), limits.max_steps - 1, limits.tol_is_default)
            last, converged, progress = _run_paper(rule, start, handover if accelerated else limits, progress)
            state, encoder = last.state, None if accelerated else jnp.exp(last.carry)
        else:
            state = _starting_state(rule, start)
        if accelerated:
            state, _, converged, progress = accelerate(rule, state, limits, progress)
        elif self.rule == "direct":
            last, converged, progress = _run_direct(rule, state, limits, progress)
            state = last.state
        return local_outcome(rule, state, encoder, converged, start, limits, progress)


def step(problem: Any, encoder: Any, lam: Any, *, rule: str = "direct", alpha: Any = 1.0) -> Array:
    """One update of an encoder [X, U], by the "direct" or the "paper" rule. Neither lowers the objective.

    For λ ≤ 1/2 the result is the constant encoder. The paper's rule never leaves a zero. Bad traced input
    gives NaN. `alpha` is that of `solve`.

    >>> step([[45, 5], [5, 45]], [[0.9, 0.1], [0.1, 0.9]], 0.8).round(3).tolist()
    [[0.992, 0.008], [0.008, 0.992]]
    """
    _check_rule(rule)
    problem = as_problem(problem)
    tradeoff = as_tradeoff(lam, None, problem.dtype, rank=0, alpha=alpha)
    return _step(problem.table, as_encoder("encoder", encoder, problem), tradeoff, rule == "paper")


def _check_rule(rule: str) -> None:
    if rule not in RULES:
        raise ValueError(f"rule must be 'direct' or 'paper', not {rule!r}")


@jax.jit(static_argnames="paper")
def _step(table: Table, encoder: Array, tradeoff: Tradeoff, paper: bool) -> Array:
    rule = DirectRule.of(table, tradeoff)
    rows = rule.source.rows
    valid = table.is_valid() & tradeoff.is_valid & jnp.isfinite(encoder).all()
    encoder = rows.pad(jnp.where(valid, encoder, 1))
    state = rule.source.joint_of(encoder)
    weights = kernel.flat(rule.weights(state))

    def visit(block: Block, encoder: Array) -> tuple[None, Array]:
        logits = block.average(weights)
        if paper:
            exact_log = jnp.log(jnp.where(encoder > 0, encoder, 1))
            logits = jnp.where(encoder > 0, _damped(rule, exact_log, logits), -jnp.inf)
        moved, _ = kernel.softmax_with_norm(logits)
        return None, finish(block, moved, state.sum((0, 1)), tradeoff.is_hard & (not paper))

    moved = rows.unpad(rows.scan(visit, encoder)[1])
    constant = (jnp.arange(moved.shape[1]) == 0).astype(moved.dtype)[None, :]
    return jnp.where(valid, jnp.where(tradeoff.is_trivial, constant, moved), jnp.nan)


def _damped(rule: DirectRule, log_encoder: Array, logits: Array) -> Array:
    """The paper's rule is the direct rule, taken 1/β of the way in log space."""
    return log_encoder + (logits - log_encoder) / rule.beta


def _starting_state(rule: DirectRule, start: Start) -> Array:
    rows = rule.source.rows

    def visit(block: Block, given: Array | None) -> tuple[Array, None]:
        return kernel.joint_of(block, starting_encoder(rows, start, block, given)), None

    return rows.scan(visit, None if start.encoder is None else rows.pad(start.encoder))[0].reshape(
        start.state.shape
    )


def _run_direct(
    rule: DirectRule, state: Array, limits: Limits, progress: Progress
) -> tuple[Iterate, Array, Progress]:
    def advance(current: Iterate) -> Iterate:
        point = rule(current.carry)
        return Iterate(point.image, point.state, residual_of(point), rule.objective(point))

    zero = jnp.zeros((), state.dtype)
    return iterate(rule, advance, Iterate(state, state, zero, zero), limits, progress)


def describe_encoder(rule: DirectRule, log_encoder: Array, carry: Any) -> Iterate:
    """An iterate that is a whole encoder. Its residual is the direct rule's, whatever its own steps."""
    figures, noise, state = measure(rule.source, lambda _, own: jnp.exp(own), log_encoder)
    weights = kernel.flat(rule.weights(state))

    def visit(block: Block, own: Array) -> tuple[Array, None]:
        moved, _ = kernel.softmax_with_norm(block.average(weights))
        # A change in an entry moves the rate by about its logarithm.
        change = jnp.abs(moved - jnp.exp(own)) * (1 - jnp.maximum(own, -20))
        return (block.mass * change.sum(1)).sum(), None

    residual, _ = rule.source.rows.scan(visit, log_encoder)
    merit = (rule.beta * figures.relevance - figures.rate - (1 - rule.alpha) * noise) * LN2
    return Iterate(carry, state, residual, rule.in_bits(merit))


def smoothed_log(encoder: Array) -> Array:
    """Logits for a method that can never leave a zero."""
    return jax.nn.log_softmax(safe_log(jnp.where(encoder > 0, encoder, 1e-3 / encoder.shape[1])))


def _run_paper(
    rule: DirectRule, start: Start, limits: Limits, progress: Progress
) -> tuple[Iterate, Array, Progress]:
    rows = rule.source.rows

    def advance(current: Iterate) -> Iterate:
        weights = kernel.flat(rule.weights(current.state))

        def visit(block: Block, own: Array) -> tuple[None, Array]:
            return None, jax.nn.log_softmax(_damped(rule, own, block.average(weights)))

        _, log_encoder = rows.scan(visit, current.carry)
        return describe_encoder(rule, log_encoder, log_encoder)

    first = smoothed_log(whole_starting_encoder(rows, start))
    zero = jnp.zeros((), first.dtype)
    return iterate(
        rule, advance, Iterate(first, rule.source.joint_of(jnp.exp(first)), zero, zero), limits, progress
    )
