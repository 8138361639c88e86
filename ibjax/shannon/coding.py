"""The step of every rate-distortion problem. Each cluster u is a map from z to a reproduction."""

from typing import Any, NamedTuple

import numpy as np
from jax import Array

from ibjax.numerics import xp
from ibjax.numerics.safe import epsilon
from ibjax.shannon.path import Response
from ibjax.shannon.tilting import CostGoal, Tilted
from ibjax.tables import kernel
from ibjax.tables.base import Block, Rows


def all_maps(n_outputs: int, n_tasks: int) -> np.ndarray:
    """[U, Z]: the reproduction that each map gives for each z. The first z varies slowest."""
    places = n_outputs ** np.arange(n_tasks - 1, -1, -1)
    return (np.arange(n_outputs**n_tasks)[:, None] // places % n_outputs).astype(np.int32)


class Losses(NamedTuple):
    """All that the problem needs of Y and of the loss."""

    joint: Array
    """p(x, z)."""
    mean: Array
    """[X, U]: the expected loss of each map, given x; meaningless where it is not allowed."""
    magnitude: Array
    """The size of the terms in each mean, which sets its rounding error."""
    allowed: Array

    @classmethod
    def of(cls, source: Any, loss: Array, precision: Array) -> "Losses":
        """`source` is a table, rounded to `precision`, or p(x) when Y is X. An infinite loss forbids."""
        finite = xp.isfinite(loss)
        loss = xp.where(finite, loss, 0)
        if len(source.shape) == 1:
            return cls(source[:, None], loss, xp.zeros_like(loss), finite)
        rows, (_, n_labels, n_tasks) = source.rows(), source.shape
        outputs = all_maps(loss.shape[1], n_tasks).T
        # The table's rounding acts only on how the loss varies.
        sizes = abs(loss) + abs(loss - xp.where(finite, loss, np.inf).min()) * precision / epsilon(loss.dtype)
        by_map = [kernel.flat(part[:, outputs]) for part in (loss, sizes, (~finite).astype(loss.dtype))]
        tasks = xp.tile(xp.eye(n_tasks, loss), (n_labels, 1))

        def visit(block: Block) -> tuple[None, Any]:
            return None, (block.average(tasks) * block.mass[:, None], *map(block.average, by_map))

        joint, mean, magnitude, forbidden = map(rows.unpad, rows.scan(visit)[1])
        return cls(joint / joint.sum(), mean, magnitude, forbidden == 0)

    def least(self) -> tuple[Array, Array]:
        """The least distortion, and how far under it a caller's own sum of the same terms may fall."""
        mass = self.joint.sum(1)
        best = xp.arange(len(mass), mass), xp.where(self.allowed, self.mean, np.inf).argmin(1)
        mean, magnitude = (part[best] for part in (self.mean, self.magnitude))
        possible = (self.allowed.any(1) | (mass == 0)).all()
        slack = 64 * epsilon(mass.dtype) * (mass * xp.maximum(abs(mean), magnitude)).sum()
        return xp.where(possible, (mass * mean).sum(), np.inf), slack


class CodingRule(NamedTuple):
    """q(u|z) ↦ Bᵀ softmax(A log q(u|z) − slope·loss), on the table p(x, z).

    The loss is averaged over y once, and kept apart from the weights so that no slope can swamp them.
    """

    rows: Rows
    task_mass: Array
    goal: CostGoal

    def joint_of(self, encoder: Array) -> Array:
        return kernel.total(self.rows, lambda block, part: block.joint(part), encoder)

    def step(self, share: Array) -> tuple[Array, Tilted]:
        weights, prior = xp.log(share), xp.log((self.task_mass * share).sum(0, keepdims=True))

        def visit(block: Block) -> tuple[None, Array]:
            return None, xp.where(block.mass[:, None] > 0, block.average(weights), prior)

        tilted = self.goal.tilt(self.rows.scan(visit)[1])
        return self.joint_of(tilted.encoder), tilted

    def keeps(self, constant: Array) -> Array:
        """Whether, at the goal's slope, no other map would grow at any z beside a constant encoder's."""
        goal = self.goal
        saving = (constant * goal.excess).sum(1, keepdims=True) - goal.excess
        growth = xp.where(goal.allowed, xp.expm1(xp.minimum(goal.value * saving, 50)), -1)
        return (self.joint_of(growth) <= 0).all()

    def symmetric_at(self, binds: Array) -> "CodingRule":
        return self

    def respond(self, tilted: Tilted, push: Array) -> Array:
        by_slope = self.joint_of(tilted.encoder * tilted.deviation)
        # Given the encoder, the kernel has no use for the weights.
        free = kernel.respond(self.rows, push, tilted.encoder, push)
        return free - by_slope * tilted.slope_change((by_slope * push).sum())

    @property
    def system_size(self) -> int:
        return len(self.task_mass) * self.goal.excess.shape[1]

    def response(self, tilted: Tilted) -> Response:
        n_tasks, width = len(self.task_mass), tilted.encoder.shape[1]

        def visit(block: Block, encoder: Array) -> tuple[Any, None]:
            side = block.average(xp.eye(n_tasks, encoder))
            members = (side[:, :, None] * encoder[:, None, :]).reshape(len(side), -1)
            return (
                block.joint(members),
                xp.matmul(members.T * block.mass[None, :], members),
            ), None

        (own, shared), _ = self.rows.scan(visit, tilted.encoder)
        same_map = xp.tile(xp.eye(width, own), (n_tasks, n_tasks))
        by_slope = self.joint_of(tilted.encoder * tilted.deviation).ravel()
        return Response(
            own.repeat(width, 0) * same_map - shared, by_slope[:, None] * xp.sqrt(tilted.slope_change(1))
        )
