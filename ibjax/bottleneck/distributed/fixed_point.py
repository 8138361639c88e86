"""The fixed point at given widths, in NumPy or compiled. Encoders are [K, X], and figures are in nats."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from ibjax.numerics import flow, xp
from ibjax.numerics.safe import epsilon, normalise, safe_divide, safe_log

_einsum = xp.either(np.einsum, partial(jnp.einsum, precision="highest"))
_sum_by = xp.either(np.bincount, lambda index, values, size: jnp.bincount(index, values, length=size))


class ColumnTable(NamedTuple):
    """Rows in blocks of tiles. A tile's rows share one (z, y), so it takes one matrix product."""

    blocks: tuple[Any, Any, Any]
    """The levels [blocks, columns, tiles, rows], mass [blocks, tiles, rows] and (z, y) [blocks, tiles]."""
    margins: tuple[Array, ...]
    """Each column's p(x, z)."""
    outcomes: Array
    """p(z, y)."""


class Fit(NamedTuple):
    encoders: tuple[Array, ...]
    joint: Array
    """q(z, y, u), where u runs over every combination of the columns' clusters."""
    rates: Array
    relevance: Array
    residual: Array
    """The chance that one more update would move a sample to another cluster."""

    def score(self, beta: Any) -> Array:
        """The objective over λ."""
        return self.relevance - self.rates.sum() / beta


def xlogx(mass: Any) -> Any:
    return mass * safe_log(mass)


def _halves(encoders: Sequence[Array], levels: Array, mass: Array) -> list[tuple[list, list]]:
    """For each half of the columns: their rows' P(u|x) [tiles, K, rows], and running Kronecker products."""
    halves, middle = [], len(encoders) // 2
    for first, columns in ((mass, range(middle)), (xp.ones_like(mass), range(middle, len(encoders)))):
        factors, products = [encoders[j].take(levels[j], 1).swapaxes(0, 1) for j in columns], [first[:, None]]
        for own in factors:
            products.append((products[-1][:, :, None] * own[:, None]).reshape(len(mass), -1, mass.shape[1]))
        halves.append((factors, products))
    return halves


def joint_of(table: ColumnTable, encoders: Sequence[Array]) -> Array:
    n_cells = int(np.prod([len(own) for own in encoders]))

    def add(total: Array, block: tuple) -> tuple[Array, None]:
        (_, left), (_, right) = _halves(encoders, *block[:2])
        places = block[2][:, None] * n_cells + xp.arange(n_cells, total)
        tiles = xp.matmul(left[-1], right[-1].swapaxes(1, 2))
        return total + _sum_by(places.ravel(), tiles.ravel(), len(total)), None

    total = xp.zeros_like(table.outcomes, shape=table.outcomes.size * n_cells)
    return flow.scan(add, total, table.blocks)[0].reshape(*table.outcomes.shape, n_cells)


def _log_likelihoods(table: ColumnTable, encoders: Sequence[Array], joint: Array) -> list[Array]:
    """For each column, p(x)·E[log d(y|u, the other clusters, z) | x] as [K, X]."""
    log_decoder = safe_log(normalise(joint, 1)).reshape(table.outcomes.size, -1)

    def add(totals: list[Array], block: tuple) -> tuple[list[Array], None]:
        left, right = _halves(encoders, *block[:2])
        tiles = log_decoder[block[2]].reshape(len(block[2]), left[1][-1].shape[1], -1)
        rests, by_row = (xp.matmul(tiles.swapaxes(1, 2), left[1][-1]), xp.matmul(tiles, right[1][-1])), []
        for (factors, products), rest in zip((right, left), rests, strict=True):
            for own, before in zip(factors[::-1], products[-2::-1], strict=True):
                rest = rest.reshape(len(rest), -1, *own.shape[1:])
                by_row.append(_einsum("taur,tar->utr", rest, before))
                rest = _einsum("taur,tur->tar", rest, own)
        return [
            total + xp.stack([_sum_by(levels.ravel(), own.ravel(), total.shape[1]) for own in rows])
            for total, levels, rows in zip(totals, block[0], by_row[::-1], strict=True)
        ], None

    return flow.scan(add, [xp.zeros_like(own) for own in encoders], table.blocks)[0]


def _softmax(logits: Array) -> Array:
    weights = xp.exp(logits - logits.max(0))
    return weights / weights.sum(0)


def update(table: ColumnTable, encoders: Sequence[Array], beta: Any) -> tuple[Fit, list[Array]]:
    """The encoders' figures, and each one's best logits while the decoder and the others are held."""
    joint, sides, logits = joint_of(table, encoders), table.outcomes.sum(1), []
    rates = [residual := xp.zeros_like(sides[0])]
    likelihoods = _log_likelihoods(table, encoders, joint)
    for encoder, margin, likelihood in zip(encoders, table.margins, likelihoods, strict=True):
        mass, clusters = margin.sum(1), xp.matmul(encoder, margin)
        log_prior = safe_log(safe_divide(clusters, sides))
        rates.append((xlogx(encoder) * mass).sum() - (clusters * log_prior).sum())
        unseen = safe_log(clusters.sum(1, keepdims=True))
        own = safe_divide(xp.matmul(log_prior, margin.T) + beta * likelihood, mass, unseen)
        logits.append(own - own.max(0))
        residual = residual + (abs(_softmax(own) - encoder) * mass).sum() / 2
    relevance = xlogx(joint).sum() - xlogx(joint.sum(1)).sum() - xlogx(table.outcomes).sum()
    return Fit(tuple(encoders), joint, xp.stack(rates)[1:], relevance + xlogx(sides).sum(), residual), logits


def fixed_point(table: ColumnTable, encoders: Sequence[Array], beta: Any, tol: Any, max_steps: Any) -> Fit:
    """Update all columns in one pass over the rows, with Nesterov's momentum. The objective never falls.

    `streak` counts the steps taken in a row. A refused one ends the momentum, and each further one halves
    the step, since columns that move together can overshoot.
    """

    def advance(carry: tuple) -> tuple:
        fit, logits, before, streak, steps = carry
        momentum = (xp.maximum(streak, 0) / (xp.maximum(streak, 0) + 3)).astype(fit.joint.dtype)
        size = (2.0 ** xp.minimum(streak, 0)).astype(fit.joint.dtype)
        moved = [
            (1 - size) * encoder + size * _softmax(own + momentum * (own - old))
            for encoder, own, old in zip(fit.encoders, logits, before, strict=True)
        ]
        new, new_logits = update(table, moved, beta)
        is_better = new.score(beta) >= fit.score(beta) - 64 * epsilon(fit.joint.dtype)
        taken = new, new_logits, logits, xp.where(streak < 0, 0 * streak, streak + 1), steps + 1
        return flow.select(is_better, taken, (fit, logits, before, xp.minimum(streak - 1, 0), steps + 1))

    fit, logits = update(table, encoders, beta)
    start = fit, logits, logits, xp.int32(0), xp.int32(0)
    return flow.while_loop(lambda at: (at[0].residual > tol) & (at[4] < max_steps), advance, start)[0]
