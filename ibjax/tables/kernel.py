"""The one kernel, softmax(A @ W) followed by Bᵀ @ P, with its derivative and its transpose in x.

Weights and joints have the table's columns on their leading axes and the clusters on the last.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from jax import Array

from ibjax.numerics import xp
from ibjax.numerics.safe import divide, safe_divide, safe_log
from ibjax.tables.base import Block, Rows

CACHED_CELLS = 2**22
"""An encoder up to this size is kept between derivative passes; a larger one is recomputed."""
NEVER = -1e30
"""A logit that no score can lift."""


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


def total(rows: Rows, term: Callable[..., Any], *own: Any) -> Any:
    """The sum over the blocks of `term(block, *its rows of own)`."""
    return rows.scan(lambda *parts: (term(*parts), None), *own)[0]


def per_row(rows: Rows, function: Callable[..., Any], *own: Any) -> Any:
    """`function(block, *its rows of own)`, joined over the blocks."""
    return rows.scan(lambda *parts: (None, function(*parts)), *own)[1]


def flat(array: Array) -> Array:
    return array.reshape(-1, array.shape[-1])


def softmax_with_norm(logits: Array) -> tuple[Array, Array]:
    top = xp.stop_gradient(xp.max(logits, 1, keepdims=True))
    scaled = xp.exp(logits - top)
    norm = xp.sum(scaled, 1, keepdims=True)
    scaled *= divide(1.0, norm)
    return scaled, (top + xp.log(norm))[:, 0]


def log_softmax(logits: Array) -> Array:
    logits = logits - xp.stop_gradient(xp.max(logits, 1, keepdims=True))
    return logits - xp.log(xp.sum(xp.exp(logits), 1, keepdims=True))


def encode(block: Block, weights: Array) -> Array:
    """The block's rows of softmax(A @ W)."""
    return softmax_with_norm(block.average(flat(weights)))[0]


def _keeps_encoder(rows: Rows, weights: Array) -> bool:
    return rows.n_rows * weights.shape[-1] <= CACHED_CELLS


def kept_encoder(rows: Rows, weights: Array) -> Array | None:
    """Per row, where it is small enough to keep."""
    return per_row(rows, lambda block: encode(block, weights)) if _keeps_encoder(rows, weights) else None


def assign(rows: Rows, weights: Array) -> Pass:
    """One pass: encode every row with these weights, and sum the joint of the result."""

    def visit(block: Block) -> tuple[Any, Any]:
        encoder, log_norm = softmax_with_norm(block.average(flat(weights)))
        totals = block.joint(encoder), xp.vdot(block.mass, log_norm), xp.weighted_sum(block.mass, encoder**2)
        return totals, (log_norm, encoder if _keeps_encoder(rows, weights) else None)

    (joint, mean_log_norm, squares), (log_norm, encoder) = rows.scan(visit)
    return Pass(joint.reshape(weights.shape), mean_log_norm, log_norm, encoder, xp.sum(joint, 0) - squares)


def respond(rows: Rows, weights: Array, encoder: Array | None, change: Array, coupled: Any = True) -> Array:
    """The derivative of `assign(rows, weights).joint` along a change of the weights.

    With `coupled=False` the denominators N(x) are held fixed, so each cluster moves alone.
    """

    def visit(block: Block, encoder: Array | None) -> Array:
        if encoder is None:
            encoder = encode(block, weights)
        # In place for NumPy, whose time here goes on memory.
        shift = block.average(flat(change))
        if coupled is not False:
            mean = xp.dot_rows(encoder, shift)
            shift -= (mean if coupled is True else xp.where(coupled, mean, 0))[:, None]
        shift *= encoder
        return block.joint(shift)

    return total(rows, visit, encoder).reshape(change.shape)


def softmax_over_rows(rows: Rows, scores: Callable[..., Array], *own: Array) -> tuple[Array, Array]:
    """With t(x, s) ∝ exp(scores(block, *own)) over x: Aᵀ @ t as [K, S], and the log norm [S]."""

    def visit(block: Block, *own: Array) -> tuple[Any, None]:
        logits = scores(block, *own)
        top = xp.max(logits, 0)
        return (top, block.gather(xp.exp(logits - top[None, :]))), None

    (top, sums), _ = rows.scan(visit, *own, scaled=True)
    # Each row of A sums to one.
    norm = xp.sum(sums, 0)
    return safe_divide(sums, norm[None, :]), top + xp.log(norm)


def log_mass(block: Block) -> Array:
    """log p(x), and `NEVER` for an empty row."""
    return xp.where(block.mass > 0, safe_log(block.mass), NEVER)


def column_mass(rows: Rows) -> Array:
    """p(y,z) as [K, 1]."""
    return total(rows, lambda block: block.gather(block.mass[:, None]))
