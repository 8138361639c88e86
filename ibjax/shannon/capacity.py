"""The capacity of a discrete memoryless channel."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from ibjax.bottleneck.model.labels import aligned
from ibjax.fixed_point.update import Limits, as_limits
from ibjax.numerics import xp
from ibjax.numerics.checks import as_masses, as_stochastic, float_dtype, is_traced, require
from ibjax.numerics.devices import keeps_device
from ibjax.numerics.safe import LN2, entropy, epsilon, normalise, safe_divide, safe_log, with_value
from ibjax.numerics.status import status_of
from ibjax.shannon.path import Response, default_max_steps, optimum, system_size, work_of
from ibjax.shannon.results import (
    MAX_CELLS,
    ShannonResult,
    as_costs,
    as_targets,
    is_blurred,
    over_targets,
    reported,
    working_dtype,
)
from ibjax.shannon.tilting import AT_COST, AT_SLOPE, CostGoal, Tilted, excess_over_least, slope_in_bits
from ibjax.tables.build import is_sparse


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False, repr=False)
class Capacity(ShannonResult):
    """A channel's capacity and an input that reaches it. In a sweep every field has a leading axis."""

    capacity: Array
    """I(X;Y) under `input`, in bits."""
    cost: Array
    """The expected cost of `input`; 0 where none was given."""
    slope: Array
    """The derivative of capacity in the budget, in bits for each unit of cost."""
    gap: Array
    """The true capacity is at most this many bits higher."""
    converged: Array
    status: Array
    steps: Array
    input: Array
    """p(x), [X]."""
    output: Array
    """p(y), [Y]."""


@keeps_device
def capacity(
    channel: Any,
    cost: Any = None,
    budget: Any = None,
    *,
    tol: float | None = None,
    max_steps: int | None = None,
    compiled: bool | None = None,
) -> Capacity:
    """The most I(X;Y) that any law of the input gives. Works under `jit`, `vmap` and `grad`.

    Args:
        channel: p(y|x), [X, Y], with rows that sum to one.
        cost: [X], the cost of each input. Entries may be negative, and +inf forbids an input.
        budget: the most expected cost; a number, or a list to sweep over. Give it with `cost`.
        tol: the gap to reach, in bits; 1e-8, or 1e-4 where the arithmetic is float32, as under `jit`.
        max_steps: the most passes over the channel, for each budget.
        compiled: as in `solve`.

    >>> found = capacity([[1, 0], [0.5, 0.5]])
    >>> round(float(found.capacity), 4), [round(float(share), 4) for share in found.input]
    (0.3219, [0.6, 0.4])
    """
    if (cost is None) != (budget is None):
        raise ValueError("give cost and budget together; budget=inf sets no limit")
    channel, cost = aligned(channel=channel, cost=cost)
    if is_sparse(channel):
        check_size(channel.shape)
        channel = channel.toarray()
    channel = as_masses("channel", channel, 2)
    check_size(channel.shape)
    given = float_dtype(channel)
    dtype = working_dtype(given, channel, cost, budget, tol, max_steps)
    channel = as_stochastic("channel", channel, dtype)
    cost = as_costs("cost", np.zeros(len(channel)) if cost is None else cost, 1, dtype)
    if len(cost) != len(channel):
        raise ValueError(f"lengths differ: cost has {len(cost)}, channel has {len(channel)} rows")
    budget = as_targets("budget", np.inf if budget is None else budget, dtype, signed=True)
    if not is_traced(cost):
        if cost.min() == np.inf:
            raise ValueError("cost forbids every input")
        if not is_traced(budget):
            least = cost.min()
            reached = budget >= least - abs(least) * epsilon(given)
            budget = np.maximum(
                require("budget", budget, reached, f"it is below the least cost, {least:.10g}"), least
            )
    size = channel_system_size(channel)
    limits, work = as_limits(tol, max_steps, default_max_steps(size), dtype), work_of(channel.size, size)
    return over_targets(_solve, budget, channel, cost, limits, work=work, compiled=compiled, dtype=given)


def check_size(shape: tuple[int, ...]) -> None:
    if math.prod(shape) > MAX_CELLS:
        raise ValueError(f"channel has shape {shape}, which is over the limit of {MAX_CELLS:,} cells")


def _solve(budget: Array, channel: Array, cost: Array, limits: Limits) -> Capacity:
    valid = xp.isfinite(channel).all() & (cost > -np.inf).all() & (cost.min() < np.inf) & (limits.tol > 0)
    channel, cost = normalise(xp.where(valid, channel, 1), 1), xp.where(valid, cost, 0)[None, :]
    allowed = cost < np.inf
    least, unit, excess = excess_over_least(xp.where(allowed, cost, 0), allowed, xp.zeros_like(cost))

    usable = valid & (budget >= least[0])
    limited = usable & (budget - least[0] < unit) & (excess.max() > 0)
    target = xp.where(limited, budget - least[0], 0) / unit
    kind = xp.where(limited, AT_COST, AT_SLOPE)
    rule = ChannelRule.of(
        channel, CostGoal(xp.ones_like(least), excess, allowed, kind, target, xp.ones_like(unit))
    )
    found = optimum(rule, limits._replace(max_steps=xp.where(usable, limits.max_steps, 0)))
    law = found.joint
    bits = (law * rule.divergences(law)).sum() / LN2
    slope = slope_in_bits(found.tilted, unit)
    blurred = is_blurred(slope, least[0], limits.tol)
    status = status_of(usable, xp.isfinite(bits + found.gap), found.gap <= limits.tol, blurred)
    figures = {
        "capacity": with_value(bits, xp.maximum(bits, 0)),
        "cost": least[0] + unit * found.tilted.cost,
        "slope": slope,
        "gap": found.gap,
        "input": law[0],
        "output": xp.matmul(law, channel)[0],
    }
    return Capacity(**reported(figures, status, found.steps))


class ChannelRule(NamedTuple):
    """r ↦ softmax(log r + KL(channel row ‖ output law) − slope·cost), on the input's law as a row [1, X]."""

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
        own, factor = self.response(tilted)
        return own[None, :] * push - xp.matmul(xp.matmul(push, factor), factor.T)

    def response(self, tilted: Tilted) -> Response:
        law, along_cost = tilted.encoder.T, tilted.deviation.T * xp.sqrt(tilted.slope_change(1))
        outputs = safe_divide(self.channel, xp.sqrt(xp.matmul(law.T, self.channel)))
        for direction in (xp.ones_like(law), along_cost):
            outputs = outputs - direction * xp.matmul((law * direction).T, outputs)
        return Response(law[:, 0], law * xp.concatenate([xp.ones_like(law), along_cost, outputs], 1))

    @property
    def system_size(self) -> int:
        return channel_system_size(self.channel)


def channel_system_size(channel: Array) -> int:
    return system_size(len(channel), channel.shape[1] + 2)
