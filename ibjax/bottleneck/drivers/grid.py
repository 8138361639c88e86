"""The default grid of a sweep: points spread evenly along the curve, placed by a rough first sweep."""

from typing import Any

import numpy as np
from jax import Array

from ibjax.bottleneck.model.solution import Solution
from ibjax.bottleneck.model.tradeoff import Tradeoff
from ibjax.bottleneck.model.transitions import critical_lambda_of, critical_work
from ibjax.numerics import xp
from ibjax.numerics.safe import safe_divide
from ibjax.numerics.status import Status
from ibjax.runtime import engine
from ibjax.tables.base import Table

PILOT_TOL, PILOT_STEPS = 1e-3, 2000
"""Enough to place a point to within a fortieth of the usual spacing."""
_PAST_CRITICAL = np.concatenate(
    [[0.0, 0.6, 0.85, 1.0], 1 + np.geomspace(0.02, 3, 12), np.geomspace(6, 3e4, 8), [np.inf]]
)
"""The pilot's β − 1, in units of its critical value. The curve can start earlier, and is steep after."""
N_POINTS = len(_PAST_CRITICAL)
MOST_WIDENED_ROWS = 2048
"""The end of a taller table's curve can take thousands of clusters and hours, so it must be asked for."""


def pilot_grid(table: Table, alpha: Any) -> Tradeoff:
    return engine.run(_pilot_grid, table, xp.broadcast_to(alpha, N_POINTS), work=critical_work(table))


def even_grid(pilot: Tradeoff, found: Solution) -> Tradeoff:
    """At even steps of length along the pilot's curve, drawn in a unit square."""
    figures = found.rate, found.relevance, found.status, found.n_active
    width = found.cluster_mass.shape[-1]
    return engine.run(_even_grid, pilot, *figures, work=engine.Work(N_POINTS), width=width)


def _tradeoff(beta: Array, alpha: Array) -> Tradeoff:
    return Tradeoff(1 - 1 / (1 + beta), beta, alpha)


def _pilot_grid(table: Table, alpha: Array) -> Tradeoff:
    critical = critical_lambda_of(table)
    excess = xp.clip(xp.nan_to_num(safe_divide(2 * critical - 1, 1 - critical, 1), nan=1), 2e-3, 1e3)
    return _tradeoff(1 + excess * _PAST_CRITICAL.astype(table.dtype), alpha)


def _even_grid(
    pilot: Tradeoff, rate: Array, relevance: Array, status: Array, n_active: Array, width: int
) -> Tradeoff:
    too_few, index = status == Status.TOO_FEW_CLUSTERS.value, xp.arange(N_POINTS, rate)
    # A rough solve uses fewer clusters than an exact one, so a grid that stops short leaves room.
    is_past = too_few | (xp.any(too_few) & (2 * n_active > width))
    reached = xp.minimum(index, xp.where(xp.any(is_past), xp.argmax(is_past), N_POINTS) - 1)
    beta = pilot.beta[reached]

    def steps(figure: Array) -> Array:
        figure = xp.cummax(xp.nan_to_num(figure[reached]))
        return (figure[1:] - figure[:-1]) / xp.maximum(figure[-1], 1e-9)

    # 1 / β is finite at both ends. Its small share keeps the points apart where the curve does not move.
    position = 1 / beta
    lengths = xp.sqrt(steps(rate) ** 2 + steps(relevance) ** 2) + 1e-3 * (position[:-1] - position[1:])
    along = xp.concatenate([0 * lengths[:1], lengths.cumsum()])
    inner = xp.interp(np.linspace(0, 1, N_POINTS, dtype=rate.dtype)[1:-1] * along[-1], along, position)
    return _tradeoff(xp.concatenate([beta[:1], 1 / inner, beta[-1:]]), pilot.alpha)
