"""The rate, relevance and decoder of an encoder."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import jax
import numpy as np
from jax import Array

from ibjax.bottleneck.model.labels import matched
from ibjax.bottleneck.model.problem import Problem, as_problem
from ibjax.bottleneck.model.rule import Source
from ibjax.numerics import xp
from ibjax.numerics.checks import as_numbers, as_stochastic, is_traced
from ibjax.numerics.safe import LN2, entropy, epsilon, normalise, safe_divide, with_value
from ibjax.runtime import engine
from ibjax.runtime.packed import unpacked
from ibjax.runtime.points import stacked
from ibjax.tables.base import Block, Table


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """What an encoder achieves on a problem, in bits."""

    rate: Array
    """I(X;U|Z)."""
    relevance: Array
    """I(Y;U|Z)."""
    risk: Array
    """H(Y|U,Z)."""
    _decoder: Any
    cluster_mass: Array
    """q(u), [U]."""
    task_rate: Array
    """I(X;U|Z=z), [Z]; 0 for an empty task. Its mean under p(z) is `rate`, and likewise below."""
    task_relevance: Array
    task_risk: Array

    @property
    def decoder(self) -> Array:
        """q(y|u) as [U, Y], or q(y|u,z) as [U, Z, Y]. An empty cluster decodes to p(y|z)."""
        return unpacked(self._decoder)

    def _shaped(self, has_side: bool) -> Self:
        """Without side information the decoder has no axis for Z."""
        return self if has_side else replace(self, _decoder=self._decoder[..., 0, :])

    def __repr__(self) -> str:
        return f"Evaluation(rate={self.rate}, relevance={self.relevance}, risk={self.risk})"


def evaluate(problem: Any, encoder: Any) -> Evaluation:
    """The figures of any encoder [X, U] whose rows sum to one. Bad traced input gives NaN.

    A stack of encoders [..., X, U] gives every field those leading axes.

    >>> round(float(evaluate([[45, 5], [5, 45]], [[1, 0], [0, 1]]).relevance), 4)
    0.531
    """
    problem = as_problem(problem)
    if (stack := as_numbers("encoder", encoder, *range(8))).ndim > 2:
        if is_traced(stack):
            return jax.vmap(lambda one: evaluate(problem, one))(stack)
        return stacked([evaluate(problem, one) for one in stack])
    encoder = as_encoder("encoder", encoder, problem)
    return engine.run(
        _evaluate, problem.table, encoder, work=engine.Work(encoder.size), has_side=problem.has_side
    )


def information(table: Table) -> float:
    """I(X;Y|Z) in bits, the most relevance there is."""
    return max(float(engine.fetch(_information, table, work=engine.Work(table.shape[0]))), 0)


def joint_and_row_mass(table: Table, encoder: Any) -> tuple[Any, Any]:
    """q(y,z,u) of an encoder [X, U], and p(x), on the host."""
    return engine.fetch(
        _joint_and_row_mass, table, encoder.astype(table.dtype), work=engine.Work(encoder.size)
    )


def _information(table: Table) -> Array:
    return Source.of(table).information()


def _joint_and_row_mass(table: Table, encoder: Array) -> tuple[Array, Array]:
    source = Source.of(table)
    return source.joint_of(source.rows.pad(encoder)), source.rows.unpad(source.row_mass())


def as_encoder(name: str, encoder: Any, problem: Problem) -> Any:
    encoder = matched(name, encoder, problem.labels.x, "the problem")
    shape = encoder.shape if hasattr(encoder, "shape") else None
    if shape is None or len(shape) != 2 or shape[0] == problem.shape[0]:
        encoder = as_stochastic(name, encoder, problem.dtype)
        shape = encoder.shape
    if shape[0] != problem.shape[0]:
        hint = "; it looks transposed" if shape[1] == problem.shape[0] else ""
        raise ValueError(
            f"{name} needs one row for each of the {problem.shape[0]} x, but has shape {shape}{hint}"
        )
    return encoder


def _evaluate(table: Table, encoder: Array, has_side: bool) -> Evaluation:
    source = Source.of(table)
    valid = table.is_valid() & xp.isfinite(encoder).all()
    encoder = source.rows.pad(xp.where(valid, encoder, 0))
    figures, _, _ = measure(source, lambda _, part: part, encoder)
    return jax.tree.map(lambda figure: xp.where(valid, figure, np.nan), figures._shaped(has_side))


def measure(source: Source, encode: Callable[..., Array], *per_row: Any) -> tuple[Evaluation, Array, Array]:
    """The figures of the encoder `encode(block, *per_row)`; then H(U|X) in bits, and the state it gives."""

    def visit(block: Block, *own: Any) -> tuple[Any, None]:
        encoder = encode(block, *own)
        return (block.joint(encoder), block.joint(entropy(encoder, 1)[:, None])), None

    totals, _ = source.rows.scan(visit, *per_row)
    joint, noise = (total.reshape(*source.marginal.shape[:2], -1) for total in totals)
    by_task, task_mass = xp.sum(joint, 0), source.task_mass.ravel()
    decoder = safe_divide(joint, by_task[None], source.label_prior)
    share = normalise(by_task, 1)
    risk = xp.dot_rows(share, entropy(decoder, 0)) / LN2
    prior_risk = xp.where(xp.sum(share, 1) > 0, entropy(source.label_prior, 0)[:, 0], 0) / LN2
    rate = (entropy(share, 1) - safe_divide(xp.sum(noise, (0, 2)), task_mass)) / LN2
    # Rounding must not break 0 ≤ relevance ≤ rate, or give the constant encoder a rate.
    rate = with_value(rate, xp.where(rate < 2 * epsilon(rate.dtype), 0, rate))
    relevance = with_value(prior_risk - risk, xp.clip(prior_risk - risk, 0, rate))
    means = (xp.vdot(task_mass, figure) for figure in (rate, relevance, risk))
    figures = Evaluation(*means, decoder.transpose(2, 1, 0), xp.sum(by_task, 0), rate, relevance, risk)  # type: ignore[call-arg]
    return figures, xp.sum(noise) / LN2, joint
