"""A true upper bound on the optimum at one λ."""

import numpy as np

from ibjax.bottleneck.analysis.certificate.dual import find_prices
from ibjax.bottleneck.analysis.certificate.label_space import LabelSpace
from ibjax.bottleneck.analysis.certificate.row_space import RowSpace
from ibjax.bottleneck.analysis.certificate.search import Space, search
from ibjax.bottleneck.analysis.certificate.table import MERGE_ALLOWANCE, Budget, ReducedTable

MAX_ROWS, MAX_COLUMNS = 12, 16
"""The cost is exponential in these, and past them no budget improves on the simple bound."""
BUDGET, SMALL_TABLE_BUDGET = 3e10, 1e12
"""About half a minute; and, where a proof is promised, a quarter of an hour."""
_MAX_SEARCHES = 50
_EPSILON = float(np.finfo(float).eps)


def upper_bound(
    table: ReducedTable, lam: float, clusters: np.ndarray, lower: float, tol: float, work: float | None
) -> float:
    """A number of bits that V cannot pass. If the search ends within its work, that is within `tol` of V.

    `clusters` [U, K] are those of an encoder whose objective is `lower`, each scaled by its mass.
    """
    if lam <= 0.5:
        return 0.0
    rounding = 4 * _EPSILON * (sum(table.rows.shape) + 64)
    upper = table.ceiling(lam) + MERGE_ALLOWANCE + 8 * rounding
    aim = lower + 0.999 * tol
    if lam == 1 or upper <= max(aim, tol):
        return upper
    beta, bits = lam / (1 - lam), (1 - lam) / np.log(2)
    space = _smaller_space(table, beta)
    if space is None:
        return upper

    budget = Budget(work or (SMALL_TABLE_BUDGET if min(table.rows.shape) <= 4 else BUDGET))
    accuracy = max(tol, 100 * (rounding + _EPSILON * 1e4)) / bits
    mass = clusters.sum(axis=1)
    by_mass = np.argsort(-mass)[: np.count_nonzero(mass > 1e-200)]
    clusters = clusters[by_mass] / mass[by_mass, None]
    overlooked = clusters[:0]
    for _ in range(_MAX_SEARCHES):
        dual = find_prices(
            table, beta, np.concatenate([overlooked, clusters]), aim / bits, accuracy / 8, budget
        )
        # Each bound is a short sum of prices and of β times logarithms that are under 100.
        allowance = MERGE_ALLOWANCE + rounding * (bits * np.abs(dual.prices).max() + 100)
        headroom = (aim - allowance) / bits - dual.gain
        provable = headroom > accuracy / 100
        goal = dual.gain + (min(headroom, 0.75 * accuracy) if provable else 0.75 * accuracy)
        bound, found = search(space, table, beta, dual, goal, budget)
        upper = min(upper, bits * bound + allowance)
        if not len(found) or budget.spent:
            break
        clusters, overlooked = dual.clusters, np.concatenate([found, overlooked])
    return upper


def _smaller_space(table: ReducedTable, beta: float) -> Space | None:
    n_rows, n_columns = table.rows.shape
    spaces: list[Space] = []
    if 1 < n_rows <= MAX_ROWS:
        spaces.append(RowSpace(table, beta))
    if 1 < n_columns <= MAX_COLUMNS:
        spaces.append(LabelSpace(table, beta))
    return min(spaces, key=lambda space: len(space.axes), default=None)
