"""Branch and bound on the gain of a cluster."""

from typing import NamedTuple

import numpy as np

from ibjax.bottleneck.analysis.certificate import polynomial
from ibjax.bottleneck.analysis.certificate.dual import Dual, ascended
from ibjax.bottleneck.analysis.certificate.spaces import Space
from ibjax.bottleneck.analysis.certificate.table import Budget, ReducedTable
from ibjax.bottleneck.analysis.certificate.tree import Chords, midpoint

_BLOCK, _MIN_ROUND = 2**20, 256
"""The work that is done at once, and the fewest cells in a round: with less, Python's own cost would show."""
_ASCENTS = 8
"""So many of the highest cells are searched for an overlooked cluster in each round."""
_CELLS_TO_CLOSE = 16
"""An open cell takes at least about this many more to close."""
_SMALL = 0.1
"""The chord error, in nats, of a cell about as small as the features of the gain."""


class Boxes(NamedTuple):
    """Boxes that may still hold a gain above the goal. The cell is the last axis of each field."""

    box: np.ndarray  # [low or high, nodes, cells]; float32 halves the memory, and boxes still tile exactly
    bound: np.ndarray
    axis: np.ndarray  # the node to split next

    def take(self, which: np.ndarray | slice) -> "Boxes":
        return Boxes(*(field[..., which] for field in self))

    @staticmethod
    def join(parts: list["Boxes"]) -> "Boxes":
        return Boxes(*(np.concatenate(fields, axis=-1) for fields in zip(*parts, strict=True)))

    def halves(self) -> "Boxes":
        index = np.arange(len(self.bound))
        lower, upper = self.box.copy(), self.box.copy()
        lower[1, self.axis, index] = upper[0, self.axis, index] = midpoint(
            *self.box[:, self.axis, index].astype(float)
        )
        return Boxes.join([self._replace(box=lower), self._replace(box=upper)])


def search(
    space: Space, table: ReducedTable, beta: float, dual: Dual, goal: float, budget: Budget
) -> tuple[float, np.ndarray]:
    """Tries to show that no gain passes `goal`, splitting the cells with the highest bounds first.

    Gives a true bound on the gain, and clusters [n, K] that the prices overlooked. The search ends as soon as
    it meets any, since better prices are then to be had.
    """
    # An interpolant may be off by one margin, and is given up within half a margin of its limit.
    margin = min(goal - dual.gain, 0.1) / 4
    outward = np.array([[-np.inf], [np.inf]], np.float32)
    root = np.nextafter(np.array([space.low, space.high], np.float32), outward)
    cells = Boxes(root[..., None], np.array([np.inf]), np.zeros(1, np.int8))
    cells, overlooked = _examine(space, dual.prices, cells, goal, margin, budget)
    size = max(64, _BLOCK // int(_cell_work(space)))
    # Stopping once the open cells are more than the budget could close also keeps their memory in proportion.
    while 0 < len(cells.bound) * _CELLS_TO_CLOSE * _cell_work(space) < budget.left and not overlooked:
        budget.spend(5 * cells.box.size)
        order = np.argsort(-cells.bound)
        low, high = cells.box[..., order[:_ASCENTS]].astype(float)
        peaks, gains = ascended(table, beta, dual.prices, space.clusters(midpoint(low, high)), 4, budget)
        if gains.max() > dual.gain + 2 * margin:
            return float(cells.bound.max(initial=goal)), peaks

        parts, done = [], 0
        count = min(len(order), max(_MIN_ROUND, len(order) // 2))
        while done < count and not budget.spent:
            chosen = order[done : min(done + size, count)]
            part, found = _examine(space, dual.prices, cells.take(chosen).halves(), goal, margin, budget)
            parts.append(part)
            overlooked += found
            done += len(chosen)
        cells = Boxes.join([cells.take(np.sort(order[done:])), *parts])
    return float(cells.bound.max(initial=goal)), space.clusters(
        np.reshape(overlooked, (-1, len(space.low))).T
    )


def _cell_work(space: Space) -> float:
    return 110 * len(space.low) + space.bound_work


def _examine(
    space: Space, prices: np.ndarray, cells: Boxes, goal: float, margin: float, budget: Budget
) -> tuple[Boxes, list[np.ndarray]]:
    """Bounds new cells. Gives those still open, and the logits of any points found too near the goal."""
    low, high = cells.box.astype(float)
    budget.spend(_cell_work(space) * low.shape[1] + 3e5)
    chords = Chords(low, high)
    bound = space.bound(prices, chords)
    # fmin, so that a bound that is not a number closes nothing.
    cells = cells._replace(bound=np.fmin(bound, cells.bound))
    is_open = cells.bound > goal
    cells, low, high = cells.take(is_open), low[:, is_open], high[:, is_open]
    chord_error = space.weight * space.tree.node_mass(low, high) * chords.gap[:, is_open]
    cells.axis[:] = chord_error.argmax(axis=0)
    if len(space.axes) > polynomial.MAX_AXES or not is_open.any():
        return cells, []

    budget.spend(300 * low.size + 2e5)
    errors = space.interpolation_error(low, high)
    total = polynomial.tensor_error(errors[space.axes]) + np.delete(errors, space.axes, axis=0).sum(axis=0)
    # Small cells are split to suit the polynomial.
    small = chord_error.max(axis=0) < _SMALL
    cells.axis[small] = errors[:, small].argmax(axis=0)
    is_open = np.ones(len(total), bool)
    overlooked = []
    for cell in np.flatnonzero(total <= margin):
        if budget.spent:
            break
        # The tenth covers the difference between a relative error and its logarithm.
        point = space.point_above(
            prices, low[:, cell], high[:, cell], goal - 1.1 * total[cell], margin / 2, budget
        )
        is_open[cell] = point is not None
        if point is not None:
            overlooked.append(point)
    return cells.take(is_open), overlooked
