"""Bounds on the gain over boxes of s, the distribution of a cluster over (y, z). For tables with few columns.

Each bound holds for the box that contains the global maximiser, which is all that a proof needs.
"""

import numpy as np

from ibjax.bottleneck.analysis.certificate import polynomial
from ibjax.bottleneck.analysis.certificate.dual import exponentiate
from ibjax.bottleneck.analysis.certificate.table import Budget, ReducedTable, floored_log
from ibjax.bottleneck.analysis.certificate.tree import EDGE, Chords, Tree, log_shares

_ELLIPSES = np.array([2.0, 3, 4, 5.5, 7.5, 10, 14, 20, 40])[:, None, None]


class LabelSpace:
    def __init__(self, table: ReducedTable, beta: float) -> None:
        self.tree = Tree.over(table.task)
        self.weight = np.where(self.tree.within_group, beta, 1.0)[:, None]
        left, right = table.rows @ self.tree.left, table.rows @ self.tree.right
        # c(s) = Σₓ exp(prices)·Π v^left·(1−v)^right, with these powers.
        self._powers = np.hstack([left * self.weight.T, right * self.weight.T])
        self._top_power = ((left + right) * self.weight.T).max(axis=0)[:, None]

        # s is a mixture of the rows, so its shares lie between theirs. In a multi-task table that pins z.
        logits = np.ma.masked_where(left + right == 0, floored_log(left) - floored_log(right))
        self.low = np.clip(logits.min(axis=0).filled(0), -EDGE, EDGE)
        self.high = np.clip(logits.max(axis=0).filled(0), -EDGE, EDGE)
        self.axes = np.flatnonzero(self.high - self.low > 1e-5)
        self.bound_work = 3 * len(left)

    def clusters(self, logits: np.ndarray) -> np.ndarray:
        return self.tree.leaves(logits).T

    def bound(self, prices: np.ndarray, chords: Chords) -> np.ndarray:
        """Replaces each node's negative entropy by its chord; the maximum over t then has a closed form."""
        terms = self._powers @ np.concatenate(log_shares(chords.slope) + chords.gap)
        terms += prices[:, None]
        return exponentiate(terms, axis=0) + np.log(terms.sum(axis=0))

    def interpolation_error(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        return np.minimum(*self._axis_errors(low, high))

    def interpolation_cut(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        return (low + high) / 2

    def _axis_errors(self, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each node, the relative error of interpolating c along it and that of holding it fixed.

        At a complex logit θ + iy, |c| ≤ max c·(1 − 4v(1−v)·sin²(y/2))^(−power/2), and a function bounded by M
        in the Bernstein ellipse ρ is interpolated to within 4M·ρ^(1−ORDER)/(ρ−1).
        """
        half = (high - low) / 2
        nearest = np.maximum(np.abs(low + half) - half * (_ELLIPSES + 1 / _ELLIPSES) / 2, 0)
        height = np.minimum(half * (_ELLIPSES - 1 / _ELLIPSES) / 2, np.pi)
        pinch = (np.sin(height / 2) / np.cosh(nearest / 2)) ** 2
        growth = np.where(pinch < 0.99, -self._top_power / 2 * np.log1p(-np.minimum(pinch, 0.99)), np.inf)
        log_error = growth + np.log(4 * _ELLIPSES ** (1 - polynomial.ORDER) / (_ELLIPSES - 1))
        interpolated = np.exp(np.minimum(log_error.min(axis=0), 100))
        interpolated[np.setdiff1d(np.arange(len(low)), self.axes)] = np.inf
        # log c falls from its maximum no faster than this divergence grows.
        return interpolated, self.weight * self.tree.node_mass(low, high) * Chords(low, high).gap

    def point_above(
        self,
        prices: np.ndarray,
        low: np.ndarray,
        high: np.ndarray,
        limit: float,
        margin: float,
        budget: Budget,
    ) -> np.ndarray | None:
        """Interpolates c along the nodes where that loses less than holding them fixed."""
        interpolated, fixed_error = self._axis_errors(low[:, None], high[:, None])
        free = (interpolated < fixed_error)[:, 0]
        point = Chords(low, high).slope
        log_left, log_right = log_shares(point)
        fixed = np.concatenate([log_left * ~free, log_right * ~free])
        log_terms = prices - limit + self._powers @ fixed
        factors = []
        for node in np.flatnonzero(free):
            grid = np.array(log_shares(low[node] + (high[node] - low[node]) * polynomial.POINTS))
            factor = grid.T @ self._powers[:, [node, node + len(low)]].T
            log_terms += exponentiate(factor, axis=0)
            factors.append(factor)

        # Each row's term is a product over the nodes, so the whole grid is one matrix product.
        relevant = log_terms > -60  # the rest are below rounding
        halves = [np.exp(np.minimum(log_terms[None, relevant], 200)), np.ones((1, relevant.sum()))]
        for index, factor in enumerate(factors):
            side = int(index >= len(factors) // 2)
            halves[side] = (halves[side][:, None] * factor[:, relevant]).reshape(
                len(halves[side]) * polynomial.ORDER, -1
            )
        values = halves[0] @ halves[1].T
        budget.spend(
            len(prices) * 50 * len(factors) + relevant.sum() * (values.size / 15 + len(halves[1])) + 3e5
        )
        if not factors:
            return None if values.item() <= 1 else point
        found = polynomial.point_above(
            values.reshape((polynomial.ORDER,) * len(factors)), 1.0, margin, budget
        )
        if found is None:
            return None
        point[free] = low[free] + (high - low)[free] * found
        return point
