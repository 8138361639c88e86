"""Derivatives of a fixed point, of any order, by the implicit function theorem."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

from ibjax.fixed_point.linear import conjugate_gradients
from ibjax.fixed_point.update import Update
from ibjax.numerics.safe import epsilon, matmul, safe_divide

DIRECT_SIZE = 256
"""A state with at most this many entries gets a direct solve."""
MAX_PRODUCTS = 5000


def implicit_state(update: Update, state: Array) -> Array:
    """`state`, a fixed point of `update`, with the derivatives it has as a function of `update`'s arrays.

    Nothing of the iteration is kept, so memory does not depend on its length. Directions in which the
    fixed point is not isolated get no share of the derivative.
    """
    fixed, state = lax.stop_gradient((update, state))
    point = fixed(state)
    scale = jnp.maximum(state, point.image)
    root = jnp.sqrt(scale)
    inverse_root = safe_divide(root, scale)

    # In the coordinates v = (D M)^½ d, the matrix I − J is symmetric.
    def relative(coordinates: Array, power: float) -> Array:
        return fixed.metric(scale, coordinates * inverse_root, power)

    def coordinates_of(change: Array) -> Array:
        return root * fixed.metric(scale, change * inverse_root * inverse_root, 0.5)

    def moved(coordinates: Array) -> Array:
        return state + scale * relative(coordinates, -0.5)

    def condition(coordinates: Array) -> Array:
        return coordinates - coordinates_of(update(moved(coordinates)).image - point.image)

    def matrix_times(coordinates: Array) -> Array:
        return coordinates - coordinates_of(fixed.respond(point, relative(coordinates, 0.5)))

    invert = (_direct_inverse if state.size <= DIRECT_SIZE else _matrix_free_inverse)(matrix_times, state)

    def tangent_solve(linearised: Callable[[Array], Array], right_side: Array) -> Array:
        # Not `symmetric=True`: the symmetry holds at this point only, and second derivatives leave it.
        def solve(_: Callable[[Array], Array], vector: Array) -> Array:
            return invert(vector)

        return lax.custom_linear_solve(linearised, right_side, solve, transpose_solve=solve)

    return moved(lax.custom_root(condition, jnp.zeros_like(state), lambda _, guess: guess, tangent_solve))


def _flat_below(like: Array) -> float:
    """The curvature that counts as zero."""
    return epsilon(like.dtype) ** 0.7


def _direct_inverse(matrix_times: Callable[[Array], Array], like: Array) -> Callable[[Array], Array]:
    basis = jnp.eye(like.size, dtype=like.dtype).reshape(like.size, *like.shape)
    values, vectors = jnp.linalg.eigh(jax.vmap(matrix_times)(basis).reshape(like.size, like.size))
    flat = jnp.abs(values) < _flat_below(like)
    inverse = matmul(vectors * jnp.where(flat, 0, 1 / jnp.where(flat, 1, values))[None, :], vectors.T)
    return lambda vector: matmul(inverse, vector.ravel()).reshape(like.shape)


def _matrix_free_inverse(matrix_times: Callable[[Array], Array], like: Array) -> Callable[[Array], Array]:
    shift = _flat_below(like)

    def invert(vector: Array) -> Array:
        norm = jnp.sqrt(jnp.square(vector).sum())
        run = conjugate_gradients(
            lambda change, _: matrix_times(change) + shift * change,
            lambda change: change,
            lambda left, right: (left * right).sum(),
            safe_divide(vector, norm),
            epsilon(like.dtype) ** 0.6,
            MAX_PRODUCTS,
            1 / shift,
        )
        return run.solution * norm

    return invert
