"""Inverses of a symmetric operator of norm about one, which may be singular or indefinite.

A saddle point has negative curvature, and so has a pair of components that have all but merged, which
rules out conjugate gradients. A direction with no curvature gets no share of a solution.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from ibjax.fixed_point.update import Operator
from ibjax.numerics import flow
from ibjax.numerics.safe import epsilon
from ibjax.numerics.xp import matmul

MAX_PRODUCTS = 10_000
"""Enough to resolve every curvature above about 1e-7."""


def _negligible(like: Array) -> float:
    """The curvature, and the relative residual, that count as zero."""
    return epsilon(like.dtype) ** 0.75


def _reciprocal(value: Array) -> Array:
    return jnp.where(value == 0, 0, 1 / jnp.where(value == 0, 1, value))


def direct_inverse(operator: Operator, like: Array) -> Operator:
    """The pseudo-inverse, from the whole matrix. `like` gives the shape and dtype of a vector."""
    basis = jnp.eye(like.size, dtype=like.dtype).reshape(like.size, *like.shape)
    values, vectors = jnp.linalg.eigh(jax.vmap(operator)(basis).reshape(like.size, like.size))
    gains = _reciprocal(jnp.where(jnp.abs(values) < _negligible(like), 0, values))
    return lambda vector: matmul(vectors, gains * matmul(vector.ravel(), vectors)).reshape(like.shape)


class _Minres(NamedTuple):
    """Each pair holds the newest value and the one before it."""

    solution: Array
    residual: Array
    """Its norm, with a sign."""
    basis: tuple[Array, Array]
    coupling: Array
    directions: tuple[Array, Array]
    cosines: tuple[Array, Array]
    sines: tuple[Array, Array]
    flat: Array
    """Whether the residual lies in directions with no curvature."""
    steps: Array


def minimal_residual(operator: Operator, right_side: Array) -> Array:
    """Paige and Saunders' MINRES: a least-squares solution, from products alone and in constant memory."""
    negligible = _negligible(right_side)

    def advance(run: _Minres) -> _Minres:
        (vector, previous), (cosine, old_cosine), (sine, old_sine) = run.basis, run.cosines, run.sines
        following = operator(vector) - run.coupling * previous
        diagonal = (following * vector).sum()
        following = following - diagonal * vector
        coupling = jnp.sqrt(jnp.square(following).sum())

        # The last two rotations act on the new column of the tridiagonal matrix, and a new one clears it.
        pivot = cosine * diagonal - old_cosine * sine * run.coupling
        above, far_above = sine * diagonal + old_cosine * cosine * run.coupling, old_sine * run.coupling
        flat = jnp.hypot(pivot, cosine * coupling) <= negligible
        gain = jnp.where(flat, 0, _reciprocal(jnp.hypot(pivot, coupling)))
        direction = (vector - above * run.directions[0] - far_above * run.directions[1]) * gain
        return _Minres(
            run.solution + pivot * gain * run.residual * direction,
            -coupling * gain * run.residual,
            (following * _reciprocal(coupling), vector),
            coupling,
            (direction, run.directions[0]),
            (pivot * gain, cosine),
            (coupling * gain, sine),
            flat,
            run.steps + 1,
        )

    def running(run: _Minres) -> Array:
        return (jnp.abs(run.residual) > negligible) & ~run.flat & (run.steps < MAX_PRODUCTS)

    # The square of a tiny or huge right side would leave the dtype's range.
    top = jnp.abs(right_side).max()
    scaled = right_side * _reciprocal(top)
    norm = jnp.sqrt(jnp.square(scaled).sum())
    blank, zero = jnp.zeros_like(scaled), jnp.zeros_like(norm)
    start = _Minres(
        blank,
        jnp.sign(norm),
        (scaled * _reciprocal(norm), blank),
        zero,
        (blank, blank),
        (zero + 1, zero + 1),
        (zero, zero),
        jnp.array(False),
        jnp.int32(0),
    )
    return flow.while_loop(running, advance, start).solution * norm * top
