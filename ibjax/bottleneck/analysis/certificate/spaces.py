"""Two kinds of coordinates for the clusters, each with the same bounds on the gain over boxes.

A box's ends are [nodes, cells] logits. `low` and `high` [nodes] are those of the box that holds all clusters,
`axes` are the nodes along which it has any width, and `weight` [nodes, 1] multiplies each node's entropy.
`clusters` gives s as [cells, K]. `bound` is cheap, and off by the square of the box's width. `point_above` is
None if the gain interpolated on one box stays under `limit`, and otherwise the logits of a high point.
`interpolation_error` is the most that it loses along each node.
"""

import numpy as np

from ibjax.bottleneck.analysis.certificate import polynomial
from ibjax.bottleneck.analysis.certificate.dual import exponentiate
from ibjax.bottleneck.analysis.certificate.table import BLOCK, TINY, Budget, ReducedTable, floored_log
from ibjax.bottleneck.analysis.certificate.tree import EDGE, Chords, Tree, log_shares

_ELLIPSES = np.array([2.0, 3, 4, 5.5, 7.5, 10, 14, 20, 40])[:, None, None]


class LabelSpace:
    """Boxes of s, a cluster's distribution over (y, z). For tables with few columns.

    Each bound holds for the box that contains the global maximiser, which is all that a proof needs.
    """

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


class RowSpace:
    """Boxes of t, a cluster's distribution over the rows. For tables with few rows."""

    def __init__(self, table: ReducedTable, beta: float) -> None:
        n_rows, n_columns = table.rows.shape
        self.tree = Tree.over(np.zeros(n_rows))
        self.low, self.high = np.full(n_rows - 1, -EDGE), np.full(n_rows - 1, EDGE)
        self.axes = np.arange(n_rows - 1)
        self.weight = np.ones((n_rows - 1, 1))
        self._rows = table.rows
        self._beta = beta
        # ψ(s) = β·Σ s·log s − (β−1)·Σ s(z)·log s(z)
        tasks = table.by_task(table.rows)
        self._forms = np.hstack([table.rows, tasks]).T
        self._signs = np.concatenate([np.full(n_columns, beta), np.full(tasks.shape[1], 1 - beta)])
        self._point_work = 3 * len(self._signs) + 5 * n_rows
        self.bound_work = 2 ** (n_rows - 1) * self._point_work

    def clusters(self, logits: np.ndarray) -> np.ndarray:
        return self.tree.leaves(logits).T @ self._rows

    def bound(self, prices: np.ndarray, chords: Chords) -> np.ndarray:
        """Replaces H(t) by a tangent. What is left is convex, so it is greatest at a corner of the box."""
        corners = self._grid(chords.shares)
        tangent = prices[:, None] - floored_log(self.tree.leaves(chords.slope))
        values = self._convex_part(corners) + np.einsum("xgc,xc->gc", corners, tangent)
        return values.max(axis=0)

    def interpolation_error(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """Along one node the gain is a sum of terms ℓ·log ℓ, with ℓ linear in v and known derivatives."""
        chords = Chords(low, high)
        order = polynomial.ORDER
        room = np.array([chords.shares[0, 0], chords.shares[1, 1]])
        smooth = (chords.width / (4 * room)) ** (order - 1) / (2 * order * (order - 1))
        # Next to an edge the derivatives blow up, but ℓ·log ℓ is still within |Δℓ|/2e of a line.
        rough = (1 + polynomial.LEBESGUE) / (2 * np.e)
        per_term = chords.width * np.minimum(smooth, rough).sum(axis=0)
        # The convex terms and the concave ones each weigh β in all.
        return 2 * self._beta * self.tree.node_mass(low, high) * per_term

    def point_above(
        self,
        prices: np.ndarray,
        low: np.ndarray,
        high: np.ndarray,
        limit: float,
        margin: float,
        budget: Budget,
    ) -> np.ndarray | None:
        ends = Chords(low[:, None], high[:, None]).shares
        grid = self._grid(np.tensordot(np.stack([1 - polynomial.POINTS, polynomial.POINTS], 1), ends, 1))[
            ..., 0
        ]
        values = self._convex_part(grid) + prices @ grid - (grid * floored_log(grid)).sum(axis=0)
        budget.spend(values.size * self._point_work + 2e5)
        found = polynomial.point_above(values.reshape((polynomial.ORDER,) * len(low)), limit, margin, budget)
        if found is None:
            return None
        left, right = (1 - found) * ends[0, ..., 0] + found * ends[1, ..., 0]
        return np.log(left / right)

    def _grid(self, shares: np.ndarray) -> np.ndarray:
        """From [points, left or right, nodes, cells], t at every combination: [X, points^nodes, cells]."""
        n_cells = shares.shape[-1]
        grid = np.ones((len(self._rows), 1, n_cells))
        for node in self.axes:
            left, right = self.tree.left[:, node, None, None], self.tree.right[:, node, None, None]
            factor = left * shares[:, 0, node] + right * shares[:, 1, node] + (1 - left - right)
            grid = (grid[:, :, None] * factor[:, None]).reshape(len(grid), -1, n_cells)
        return grid

    def _convex_part(self, points: np.ndarray) -> np.ndarray:
        """ψ(Aᵀt) at points [X, ...]."""
        flat = points.reshape(len(points), -1)
        values = np.empty(flat.shape[1])
        size = max(8, BLOCK // len(self._signs))
        for begin in range(0, len(values), size):
            masses = self._forms @ flat[:, begin : begin + size] + TINY
            values[begin : begin + size] = self._signs @ (masses * np.log(masses))
        return values.reshape(points.shape[1:])


Space = LabelSpace | RowSpace
