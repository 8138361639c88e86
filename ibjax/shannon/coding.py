"""The step of every rate-distortion problem. Each cluster u is a map from z to a reproduction."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from ibjax.numerics.safe import epsilon, matmul
from ibjax.shannon.tilting import CostGoal, Tilted
from ibjax.tables import kernel
from ibjax.tables.base import Block, Rows, Table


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
    """The same, of the loss's absolute value."""
    allowed: Array

    @classmethod
    def of(cls, source: Table | Array, loss: Array) -> "Losses":
        """`source` is a table, or p(x) when Y is X. Where the loss is not finite it forbids."""
        finite = jnp.isfinite(loss)
        loss = jnp.where(finite, loss, 0)
        if isinstance(source, Array):
            return cls(source[:, None], loss, jnp.zeros_like(loss), finite)
        rows, (_, n_labels, n_tasks) = source.rows(), source.shape
        outputs = all_maps(loss.shape[1], n_tasks).T
        by_map = [
            kernel.flat(part[:, outputs]) for part in (loss, jnp.abs(loss), (~finite).astype(loss.dtype))
        ]
        tasks = jnp.tile(jnp.eye(n_tasks, dtype=loss.dtype), (n_labels, 1))

        def visit(block: Block) -> tuple[None, Any]:
            return None, (block.average(tasks) * block.mass[:, None], *map(block.average, by_map))

        joint, mean, magnitude, forbidden = map(rows.unpad, rows.scan(visit)[1])
        return cls(joint, mean, magnitude, forbidden == 0)

    def least(self) -> tuple[Array, Array]:
        """The least distortion, and how far under it a caller's own sum of the same terms may fall."""
        mass = self.joint.sum(1)
        best = jnp.argmin(jnp.where(self.allowed, self.mean, jnp.inf), 1)[:, None]
        mean, magnitude = (jnp.take_along_axis(part, best, 1)[:, 0] for part in (self.mean, self.magnitude))
        possible = (self.allowed.any(1) | (mass == 0)).all()
        slack = 64 * epsilon(mass.dtype) * (mass * jnp.maximum(jnp.abs(mean), magnitude)).sum()
        return jnp.where(possible, (mass * mean).sum(), jnp.inf), slack


class CodingRule(NamedTuple):
    """q(u|z) ↦ Bᵀ softmax(A log q(u|z) − slope·loss), on the table p(x, z).

    The loss is averaged over y once, and kept apart from the weights so that no slope can swamp them.
    """

    rows: Rows
    task_mass: Array
    goal: CostGoal

    def joint_of(self, encoder: Array) -> Array:
        return self.rows.scan(lambda block, part: (kernel.joint_of(block, part), None), encoder)[0]

    def step(self, share: Array) -> tuple[Array, Tilted]:
        weights, prior = jnp.log(share), jnp.log((self.task_mass * share).sum(0, keepdims=True))

        def visit(block: Block) -> tuple[None, Array]:
            return None, jnp.where(block.mass[:, None] > 0, block.average(weights), prior)

        tilted = self.goal.tilt(self.rows.scan(visit)[1])
        return self.joint_of(tilted.encoder), tilted

    def symmetric_at(self, binds: Array) -> "CodingRule":
        return self

    def respond(self, tilted: Tilted, push: Array) -> Array:
        by_slope = self.joint_of(tilted.encoder * tilted.deviation)
        # Given the encoder, the kernel has no use for the weights.
        free = kernel.respond(self.rows, push, tilted.encoder, push)
        return free - by_slope * tilted.held((by_slope * push).sum())

    def response_matrix(self, tilted: Tilted) -> Array:
        n_tasks, width = len(self.task_mass), tilted.encoder.shape[1]

        def visit(block: Block, encoder: Array) -> tuple[Any, None]:
            side = block.average(jnp.eye(n_tasks, dtype=encoder.dtype))
            members = (side[:, :, None] * encoder[:, None, :]).reshape(len(side), -1)
            return (kernel.joint_of(block, members), matmul(members.T * block.mass[None, :], members)), None

        (own, shared), _ = self.rows.scan(visit, tilted.encoder)
        same_map = jnp.tile(jnp.eye(width, dtype=own.dtype), (n_tasks, n_tasks))
        by_slope = self.joint_of(tilted.encoder * tilted.deviation).ravel()
        return jnp.repeat(own, width, 0) * same_map - shared - jnp.outer(by_slope, tilted.held(by_slope))
