"""Blahut-Arimoto: the paper's rule and the direct rule, as single steps and as a local solver."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from jax import Array

from ibjax.bottleneck.model.encoder import finish
from ibjax.bottleneck.model.evaluation import as_encoder
from ibjax.bottleneck.model.problem import as_problem
from ibjax.bottleneck.model.rule import DirectRule
from ibjax.bottleneck.model.tradeoff import Tradeoff, as_tradeoff
from ibjax.bottleneck.solvers.local import local_outcome, starting_log_encoder, starting_state, with_encoder
from ibjax.bottleneck.solvers.protocol import ClosedForm, Options, Outcome, Solver
from ibjax.fixed_point.newton import residual_of
from ibjax.fixed_point.plain import Iterate, iterate
from ibjax.fixed_point.trust_region import accelerate
from ibjax.fixed_point.update import Ended, Limits, Progress
from ibjax.numerics import xp
from ibjax.runtime import engine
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

    @property
    def _is_accelerated(self) -> bool:
        return self.rule == "direct" if self.accelerate is None else self.accelerate

    def _closed_form(self, rule: DirectRule, tradeoff: Tradeoff, options: Options, warm: Any) -> ClosedForm:
        known, carries_encoder = super()._closed_form(rule, tradeoff, options, warm), self.rule == "paper"
        return (
            with_encoder(known, rule, options.n_clusters)
            if carries_encoder and not self._is_accelerated
            else known
        )

    def _run(self, rule: DirectRule, options: Options, warm: Any, progress: Progress) -> Outcome:
        rows, limits = rule.source.rows, options.limits
        if self.rule == "direct":
            run = accelerate if self._is_accelerated else _run_direct
            return local_outcome(
                rule, run(rule, starting_state(rule, options), limits, progress), None, options
            )
        first = starting_log_encoder(rows, options)
        if not self._is_accelerated:
            last, end = _run_paper(rule, first, limits, progress)
            return local_outcome(rule, end, rows.unpad(xp.exp(last.carry)), options)
        # One step is kept back, since the state alone stands for the encoder one step on.
        handover = Limits(xp.maximum(limits.tol, HANDOVER), limits.max_steps - 1, limits.tol_is_default)
        last, end = _run_paper(rule, first, handover, progress)
        return local_outcome(rule, accelerate(rule, last.state, limits, end.progress), None, options)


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
    encoder = as_encoder("encoder", encoder, problem)
    return engine.run(
        _step, problem.table, encoder, tradeoff, work=engine.Work(encoder.size), paper=rule == "paper"
    )


def _check_rule(rule: str) -> None:
    if rule not in RULES:
        raise ValueError(f"rule must be 'direct' or 'paper', not {rule!r}")


def _step(table: Table, encoder: Array, tradeoff: Tradeoff, paper: bool) -> Array:
    rule = DirectRule.of(table, tradeoff)
    rows = rule.source.rows
    valid = table.is_valid() & tradeoff.is_valid & xp.isfinite(encoder).all()
    encoder = rows.pad(xp.where(valid, encoder, 1))
    state = rule.source.joint_of(encoder)
    weights = kernel.flat(rule.weights(state))

    def visit(block: Block, encoder: Array) -> Array:
        logits = block.average(weights)
        if paper:
            exact_log = xp.log(xp.where(encoder > 0, encoder, 1))
            logits = xp.where(encoder > 0, _damped(rule, exact_log, logits), -np.inf)
        moved, _ = kernel.softmax_with_norm(logits)
        return finish(block, moved, state.sum((0, 1)), tradeoff.is_hard & (not paper))

    moved = rows.unpad(kernel.per_row(rows, visit, encoder))
    constant = (np.arange(moved.shape[1]) == 0).astype(moved.dtype)[None, :]
    return xp.where(valid, xp.where(tradeoff.is_trivial, constant, moved), np.nan)


def _damped(rule: DirectRule, log_encoder: Array, logits: Array) -> Array:
    """The paper's rule is the direct rule, taken 1/β of the way in log space."""
    return log_encoder + (logits - log_encoder) / rule.beta


def _run_direct(rule: DirectRule, state: Array, limits: Limits, progress: Progress) -> Ended:
    def advance(current: Iterate) -> Iterate:
        point = rule(current.carry)
        objective = rule.objective(point) if progress.history.size else current.objective
        return Iterate(point.image, point.state, residual_of(point), objective)

    return iterate(rule, advance, state, state, limits, progress)[1]


def _run_paper(rule: DirectRule, first: Array, limits: Limits, progress: Progress) -> tuple[Iterate, Ended]:
    """Its iterate is a whole encoder, as logarithms. Its residual is the direct rule's."""
    source, rows = rule.source, rule.source.rows

    def advance(current: Iterate) -> Iterate:
        before = kernel.flat(rule.weights(current.state))
        log_encoder = kernel.per_row(
            rows,
            lambda block, own: kernel.log_softmax(_damped(rule, own, block.average(before))),
            current.carry,
        )
        state = source.joint_of(xp.exp(log_encoder))
        weights = rule.weights(state)

        def visit(block: Block, own: Array) -> tuple[Array, Array]:
            # A change in an entry moves the rate by about its logarithm.
            change = abs(kernel.encode(block, weights) - xp.exp(own)) * (1 - xp.maximum(own, -20))
            return xp.vdot(block.mass, change.sum(1)), -xp.vdot(block.mass, xp.dot_rows(xp.exp(own), own))

        residual, noise = kernel.total(rows, visit, log_encoder)
        return Iterate(log_encoder, state, residual, rule.objective_of(state, noise))

    return iterate(rule, advance, first, source.joint_of(xp.exp(first)), limits, progress)
