"""The one kernel, softmax(A @ W) followed by Bᵀ @ P, with its derivative and its transpose in x.

Weights and joints have the table's columns on their leading axes and the clusters on the last.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from ibjax.numerics.safe import matmul, safe_log
from ibjax.tables.base import Block, Rows

CACHED_CELLS = 2**22
"""An encoder up to this size is kept between derivative passes; a larger one is recomputed."""


class Pass(NamedTuple):
    joint: Array
    """q(y,z,u) of the encoder, shaped like the weights."""
    mean_log_norm: Array
    """Σ p(x) log N(x), where N(x) is the softmax's denominator."""
    log_norm: Array
    """log N(x), per row."""
    encoder: Array | None
    """Per row, where it is small enough to keep."""
    variance: Array
    """[U]: Σ p(x) P(u|x) (1 − P(u|x))."""


def flat(array: Array) -> Array:
    return array.reshape(-1, array.shape[-1])


def softmax_with_norm(logits: Array) -> tuple[Array, Array]:
    top = lax.stop_gradient(logits.max(1, keepdims=True))
    scaled = jnp.exp(logits - top)
    norm = scaled.sum(1, keepdims=True)
    return scaled * (1 / norm), (top + jnp.log(norm))[:, 0]


def joint_of(block: Block, encoder: Array) -> Array:
    """The block's share of Bᵀ @ P, as [K, U]."""
    return block.gather(encoder * block.mass[:, None])


def assign(rows: Rows, weights: Array) -> Pass:
    """One pass: encode every row with these weights, and sum the joint of the result."""
    keep = rows.n_rows * weights.shape[-1] <= CACHED_CELLS

    def visit(block: Block) -> tuple[Any, Any]:
        encoder, log_norm = softmax_with_norm(block.average(flat(weights)))
        variance = matmul(block.mass[None, :], encoder * (1 - encoder))[0]
        totals = joint_of(block, encoder), (block.mass * log_norm).sum(), variance
        return totals, (log_norm, encoder if keep else None)

    (joint, mean_log_norm, variance), (log_norm, encoder) = rows.scan(visit)
    return Pass(joint.reshape(weights.shape), mean_log_norm, log_norm, encoder, variance)


def respond(rows: Rows, weights: Array, encoder: Array | None, change: Array, coupled: bool = True) -> Array:
    """The derivative of `assign(rows, weights).joint` along a change of the weights.

    With `coupled=False` the denominators N(x) are held fixed, so each cluster moves alone.
    """

    def visit(block: Block, encoder: Array | None) -> tuple[Array, None]:
        if encoder is None:
            encoder, _ = softmax_with_norm(block.average(flat(weights)))
        shift = block.average(flat(change))
        if coupled:
            shift = shift - (encoder * shift).sum(1, keepdims=True)
        return joint_of(block, encoder * shift), None

    return rows.scan(visit, encoder)[0].reshape(change.shape)


def softmax_over_rows(
    rows: Rows, scores: Callable[..., Array], reduce: Callable[[Block, Array], Array], *per_row: Array
) -> tuple[Array, Array]:
    """With t(x, s) ∝ exp(scores(block, *per_row)) over x: Σ reduce(block, t), and the log norm [S].

    `reduce` must be linear in t.
    """
    top, _ = rows.scan(lambda *block: (scores(*block).max(0), None), *per_row, combine="max")

    def visit(block: Block, *own: Array) -> tuple[Any, None]:
        scaled = jnp.exp(scores(block, *own) - top[None, :])
        return (reduce(block, scaled), scaled.sum(0)), None

    (total, norm), _ = rows.scan(visit, *per_row)
    return total / norm[None, :], top + jnp.log(norm)


def log_mass(block: Block) -> Array:
    """log p(x), and so low for an empty row that no score can lift it."""
    return jnp.where(block.mass > 0, safe_log(block.mass), -1e30)


def column_mass(rows: Rows) -> Array:
    """p(y,z) as [K, 1]."""
    return rows.scan(lambda block: (block.gather(block.mass[:, None]), None))[0]
