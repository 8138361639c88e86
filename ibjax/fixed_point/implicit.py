"""Derivatives of a fixed point, of any order, by the implicit function theorem.

With J = D⁻¹ H M as in `update.py`, a change r of the image at a fixed state moves the fixed point by
D M⁻¹ u, where (D M⁻¹ − H) u = r. That matrix is symmetric, so reverse mode reuses the same solver.
"""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax

from ibjax.fixed_point.symmetric import direct_inverse, minimal_residual
from ibjax.fixed_point.update import Operator, Point, Update
from ibjax.numerics import xp
from ibjax.numerics.safe import epsilon

DIRECT_SIZE = 64
"""A state with at most this many entries gets a direct solve, which takes one product for each."""


def implicit_state(update: Update, state: Array) -> Array:
    """`state`, a fixed point of `update`, with the derivatives it has as a function of `update`'s arrays.

    Nothing of the iteration is kept, so memory does not depend on its length. Directions in which the
    fixed point is not isolated get no share of the derivative. Second derivatives differentiate the
    update's `metric` and `respond`.
    """
    return _implicit_state(update, state) if xp.is_jax(state) else state


@jax.custom_jvp
def _implicit_state(update: Update, state: Array) -> Array:
    return state


@_implicit_state.defjvp
def _implicit_state_jvp(primals: tuple[Update, Array], tangents: tuple[Update, Array]) -> tuple[Array, Array]:
    (update, state), (update_change, _) = primals, tangents
    # Through this call, a derivative of this rule follows the fixed point too.
    state = implicit_state(update, state)
    point, moved = jax.jvp(lambda update: update(state), (update,), (update_change,))
    scale = jnp.maximum(state, point.image)

    def change_of(push: Array) -> Array:
        return scale * update.metric(scale, -1)(push)

    invert = _inverse(*lax.stop_gradient((update, point, scale)))
    push = lax.custom_linear_solve(
        lambda push: change_of(push) - update.respond(point, push),
        moved.image,
        lambda _, right_side: invert(right_side),
        symmetric=True,
    )
    return state, change_of(push)


def _inverse(update: Update, point: Point, scale: Array) -> Operator:
    """(D M⁻¹ − H)⁻¹, found in coordinates where D M⁻¹ is the identity."""
    # Rounding would swamp the relative change of a lighter entry, and a second derivative squares it.
    counts = scale > epsilon(scale.dtype) ** 1.5
    inverse_root = jnp.where(counts, lax.rsqrt(jnp.where(counts, scale, 1)), 0)
    root = update.metric(scale, 0.5)

    def push_of(coordinates: Array) -> Array:
        return root(coordinates * inverse_root)

    def coordinates_of(change: Array) -> Array:
        return scale * inverse_root * root(change * inverse_root**2)

    def operator(coordinates: Array) -> Array:
        return coordinates - coordinates_of(update.respond(point, push_of(coordinates)))

    is_small = scale.size <= DIRECT_SIZE
    invert = direct_inverse(operator, scale) if is_small else partial(minimal_residual, operator)
    return lambda change: push_of(invert(coordinates_of(change)))
