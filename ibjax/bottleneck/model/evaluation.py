"""The rate, relevance and decoder of an encoder."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from ibjax.bottleneck.model.problem import Problem, as_problem
from ibjax.bottleneck.model.rule import Source
from ibjax.numerics.checks import as_stochastic
from ibjax.numerics.safe import LN2, entropy, epsilon, normalise, safe_divide, with_value
from ibjax.tables import kernel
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
    decoder: Array
    """q(y|u) as [U, Y], or q(y|u,z) as [U, Z, Y]. An empty cluster decodes to p(y|z)."""
    cluster_mass: Array
    """q(u), [U]."""
    task_rate: Array
    """I(X;U|Z=z), [Z]; 0 for an empty task. Its mean under p(z) is `rate`, and likewise below."""
    task_relevance: Array
    task_risk: Array

    def __repr__(self) -> str:
        return f"Evaluation(rate={self.rate}, relevance={self.relevance}, risk={self.risk})"


def evaluate(problem: Any, encoder: Any) -> Evaluation:
    """The figures of any encoder [X, U] whose rows sum to one. Bad traced input gives NaN.

    >>> round(float(evaluate([[45, 5], [5, 45]], [[1, 0], [0, 1]]).relevance), 4)
    0.531
    """
    problem = as_problem(problem)
    return _evaluate(problem.table, as_encoder("encoder", encoder, problem), problem.has_side)


def as_encoder(name: str, encoder: Any, problem: Problem) -> Any:
    shape = jnp.shape(encoder) if hasattr(encoder, "shape") else None
    if shape is None or len(shape) != 2 or shape[0] == problem.shape[0]:
        encoder = as_stochastic(name, encoder, problem.dtype)
        shape = encoder.shape
    if shape[0] != problem.shape[0]:
        hint = "; it looks transposed" if shape[1] == problem.shape[0] else ""
        raise ValueError(
            f"{name} needs one row for each of the {problem.shape[0]} x, but has shape {shape}{hint}"
        )
    return encoder


@jax.jit(static_argnames="has_side")
def _evaluate(table: Table, encoder: Array, has_side: bool) -> Evaluation:
    source = Source.of(table)
    valid = table.is_valid() & jnp.isfinite(encoder).all()
    encoder = source.rows.pad(jnp.where(valid, encoder, 0))
    figures, _, _ = measure(source, lambda _, part: part, encoder, has_side=has_side)
    return jax.tree.map(lambda figure: jnp.where(valid, figure, jnp.nan), figures)


def measure(
    source: Source, encode: Callable[..., Array], *per_row: Any, has_side: bool = True
) -> tuple[Evaluation, Array, Array]:
    """The figures of the encoder `encode(block, *per_row)`; then H(U|X) in bits, and the state it gives."""

    def visit(block: Block, *own: Any) -> tuple[Any, None]:
        encoder = encode(block, *own)
        return (kernel.joint_of(block, encoder), kernel.joint_of(block, entropy(encoder, 1)[:, None])), None

    totals, _ = source.rows.scan(visit, *per_row)
    joint, noise = (total.reshape(*source.marginal.shape[:2], -1) for total in totals)
    by_task, task_mass = joint.sum(0), source.task_mass.ravel()
    decoder = normalise(joint, 0, source.label_prior)
    share = normalise(by_task, 1)
    risk = (share * entropy(decoder, 0)).sum(1) / LN2
    prior_risk = jnp.where(share.sum(1) > 0, entropy(source.label_prior, 0)[:, 0], 0) / LN2
    rate = (entropy(share, 1) - safe_divide(noise.sum((0, 2)), task_mass)) / LN2
    # Rounding must not break 0 ≤ relevance ≤ rate, or give the constant encoder a rate.
    rate = with_value(rate, jnp.where(rate < 2 * epsilon(rate.dtype), 0, rate))
    relevance = with_value(prior_risk - risk, jnp.clip(prior_risk - risk, 0, rate))
    means = ((task_mass * figure).sum() for figure in (rate, relevance, risk))
    figures = Evaluation(*means, decoder.transpose(2, 1, 0), by_task.sum(0), rate, relevance, risk)  # type: ignore[call-arg]
    return figures if has_side else replace(figures, decoder=figures.decoder[:, 0]), noise.sum() / LN2, joint
