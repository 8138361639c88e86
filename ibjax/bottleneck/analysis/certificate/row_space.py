"""Bounds on the gain over boxes of t, a cluster's distribution over the rows. For tables with few rows."""

import numpy as np

from ibjax.bottleneck.analysis.certificate import polynomial
from ibjax.bottleneck.analysis.certificate.table import BLOCK, TINY, Budget, ReducedTable, floored_log
from ibjax.bottleneck.analysis.certificate.tree import EDGE, Chords, Tree, midpoint


class RowSpace:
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

    def interpolation_cut(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        return midpoint(low, high)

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
