"""The default grid of a sweep: points spread evenly along the curve, placed by a rough first sweep."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from ibjax.bottleneck.model.tradeoff import Tradeoff
from ibjax.bottleneck.model.transitions import critical_lambda_of
from ibjax.numerics.safe import safe_divide
from ibjax.tables.base import Table

N_POINTS = 25
PILOT_TOL = 1e-3
_PAST_CRITICAL = np.concatenate(
    [[0.0, 0.6, 0.85, 1.0], 1 + np.geomspace(0.02, 3, 12), np.geomspace(6, 3e4, 8)]
)
"""The pilot's β − 1, in units of its critical value. The curve can start earlier, and is steep after."""


def _tradeoff(beta: Array, alpha: ArrayLike) -> Tradeoff:
    return Tradeoff(1 - 1 / (1 + beta), beta, jnp.full_like(beta, alpha))


@jax.jit
def pilot_grid(table: Table, alpha: ArrayLike = 1.0) -> Tradeoff:
    critical = critical_lambda_of(table)
    excess = jnp.clip(jnp.nan_to_num(safe_divide(2 * critical - 1, 1 - critical, 1), nan=1), 2e-3, 1e3)
    beta = 1 + excess * _PAST_CRITICAL.astype(table.dtype)
    return _tradeoff(jnp.append(beta, jnp.asarray(jnp.inf, beta.dtype)), jax.lax.stop_gradient(alpha))


@jax.jit
def even_grid(pilot: Tradeoff, rate: Array, relevance: Array, alpha: ArrayLike = 1.0) -> Tradeoff:
    """From λ = 1/2 to λ = 1, at even steps of length along the pilot's curve, drawn in a unit square."""
    # 1 / β is finite at both ends.
    position = 1 / pilot.beta
    rate, relevance = (jax.lax.cummax(jnp.nan_to_num(figure)) for figure in (rate, relevance))
    lengths = jnp.hypot(*(jnp.diff(figure) / jnp.maximum(figure[-1], 1e-9) for figure in (rate, relevance)))
    # The small last term keeps the points apart where the curve does not move.
    along = jnp.cumsum(jnp.append(jnp.zeros(1, rate.dtype), lengths - 1e-3 * jnp.diff(position)))
    chosen = jnp.interp(jnp.linspace(0, 1, N_POINTS, dtype=rate.dtype) * along[-1], along, position)
    return _tradeoff(1 / chosen.at[0].set(1).at[-1].set(0), alpha)
