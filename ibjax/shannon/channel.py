"""The step of the capacity problem. Its state is the law of the input, as one row [1, X]."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from ibjax.numerics.safe import entropy, matmul, safe_divide, safe_log
from ibjax.shannon.tilting import CostGoal, Tilted


class ChannelRule(NamedTuple):
    """r ↦ softmax(log r + KL(channel row ‖ output law) − slope·cost)."""

    channel: Array
    noise: Array
    """[1, X]: H(Y|x)."""
    goal: CostGoal
    onto_budget: Array | None = None
    """Whether to move the state onto the budget first. It matters only to derivatives."""

    @classmethod
    def of(cls, channel: Array, goal: CostGoal) -> "ChannelRule":
        return cls(channel, entropy(channel, 1)[None, :], goal)

    @property
    def task_mass(self) -> Array:
        return jnp.ones((1, 1), self.channel.dtype)

    def divergences(self, law: Array) -> Array:
        return -self.noise - matmul(safe_log(matmul(law, self.channel)), self.channel.T)

    def step(self, share: Array) -> tuple[Array, Tilted]:
        if self.onto_budget is not None:
            cost = (share * self.goal.excess).sum()
            deviation = self.goal.excess - cost
            shift = safe_divide(cost - self.goal.value, (share * jnp.square(deviation)).sum())
            # At the optimum the shift is zero but for rounding; only its derivative is wanted.
            share = share * (1 - self.onto_budget * (shift - lax.stop_gradient(shift)) * deviation)
        tilted = self.goal.tilt(jnp.log(share) + self.divergences(share))
        return tilted.encoder, tilted

    def symmetric_at(self, binds: Array) -> "ChannelRule":
        return self._replace(onto_budget=binds.astype(self.channel.dtype))

    def respond(self, tilted: Tilted, push: Array) -> Array:
        law = tilted.encoder

        def centred(change: Array) -> Array:
            along_cost = tilted.held((law * tilted.deviation * change).sum())
            return change - (law * change).sum() - along_cost * tilted.deviation

        change = centred(push)
        output_change = safe_divide(matmul(law * change, self.channel), matmul(law, self.channel))
        return law * centred(change - matmul(output_change, self.channel.T))

    def response_matrix(self, tilted: Tilted) -> Array:
        basis = jnp.eye(len(self.channel), dtype=self.channel.dtype)
        return jax.vmap(lambda push: self.respond(tilted, push[None, :])[0])(basis)
