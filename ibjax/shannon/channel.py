"""The step of the capacity problem. Its state is the law of the input, as one row [1, X]."""

from typing import NamedTuple

from jax import Array

from ibjax.numerics import xp
from ibjax.numerics.safe import entropy, safe_divide, safe_log
from ibjax.shannon.direct import Response, system_size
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
        return xp.ones_like(self.channel, shape=(1, 1))

    def divergences(self, law: Array) -> Array:
        return -self.noise - xp.matmul(safe_log(xp.matmul(law, self.channel)), self.channel.T)

    def step(self, share: Array) -> tuple[Array, Tilted]:
        if self.onto_budget is not None:
            cost = (share * self.goal.excess).sum()
            deviation = self.goal.excess - cost
            shift = safe_divide(cost - self.goal.value, (share * deviation**2).sum())
            # At the optimum the shift is zero but for rounding; only its derivative is wanted.
            share = share * (1 - self.onto_budget * (shift - xp.stop_gradient(shift)) * deviation)
        tilted = self.goal.tilt(xp.log(share) + self.divergences(share))
        return tilted.encoder, tilted

    def symmetric_at(self, binds: Array) -> "ChannelRule":
        return self._replace(onto_budget=binds.astype(self.channel.dtype))

    def respond(self, tilted: Tilted, push: Array) -> Array:
        law = tilted.encoder

        def centred(change: Array) -> Array:
            along_cost = tilted.held(xp.dot_rows(law * tilted.deviation, change)[:, None])
            return change - xp.dot_rows(law, change)[:, None] - along_cost * tilted.deviation

        change = centred(push)
        output_change = safe_divide(xp.matmul(law * change, self.channel), xp.matmul(law, self.channel))
        return law * centred(change - xp.matmul(output_change, self.channel.T))

    def response(self, tilted: Tilted) -> Response:
        law, along_cost = tilted.encoder.T, tilted.deviation.T * xp.sqrt(tilted.held(1))
        outputs = safe_divide(self.channel, xp.sqrt(xp.matmul(law.T, self.channel)))
        for direction in (xp.ones_like(law), along_cost):
            outputs = outputs - direction * xp.matmul((law * direction).T, outputs)
        return Response(law[:, 0], law * xp.concatenate([xp.ones_like(law), along_cost, outputs], 1))

    @property
    def system_size(self) -> int:
        return channel_system_size(self.channel)


def channel_system_size(channel: Array) -> int:
    return system_size(len(channel), channel.shape[1] + 2)
