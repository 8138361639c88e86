"""Solving a convex problem to its exact gap, along the path of a logarithmic barrier.

At the optimum most entries of the state are often zero. A multiplicative update cannot bring back an
entry that a Newton step removed too early, so a shrinking barrier keeps every entry in play.
"""

from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jax import Array, lax

from ibjax.fixed_point.implicit import implicit_state
from ibjax.fixed_point.loop import accelerate
from ibjax.fixed_point.newton import residual_of
from ibjax.fixed_point.update import Limits, Point, Progress
from ibjax.numerics.safe import LN2, at_least, epsilon, floor, normalise, safe_divide
from ibjax.shannon.tilting import Goal, Tilted

DEFAULT_MAX_STEPS = 100_000
FIRST_WEIGHT = 0.03
SHRINK = 0.03
STAGE_ITERATIONS = 12
SPARE_STAGES = 2
"""Spent on the state once the gap is closed. Where the optimum is not unique it never settles."""


class Rule(Protocol):
    """A Blahut-Arimoto step on a state [Z, U], whose rows sum to `task_mass` [Z, 1]."""

    @property
    def goal(self) -> Goal: ...

    @property
    def task_mass(self) -> Array: ...

    def step(self, share: Array) -> tuple[Array, Tilted]:
        """The next state, from the present one with its rows normalised."""

    def respond(self, tilted: Tilted, push: Array) -> Array:
        """The change of the next state, given a relative change of the present one."""

    def symmetric_at(self, share: Array) -> "Rule":
        """A rule with the same fixed points, whose Jacobian at this one is exactly `respond`."""

    def _replace(self, **fields: Any) -> Any: ...


def share_of(state: Array) -> Array:
    return at_least(normalise(state, 1, 1 / state.shape[1]), floor(state.dtype))


class Barrier(NamedTuple):
    """A rule's step, mixed with the uniform state. At its fixed point the gap is under `weight` nats."""

    rule: Rule
    weight: Array

    def __call__(self, state: Array) -> Point:
        share, uniform = share_of(state), self.rule.task_mass / state.shape[1]
        image, tilted = self.rule.step(share)
        # No encoder beats this step's by more than the log of the largest growth of an entry.
        growth = safe_divide(image, self.rule.task_mass) / share
        gap = jnp.log(jnp.maximum(growth.max(), 1)) / LN2
        merit = self.rule.goal.merit(tilted) + self.weight * (uniform * jnp.log(share)).sum()
        return Point(state, (image + self.weight * uniform) / (1 + self.weight), merit, (tilted, gap))

    def metric(self, scale: Array, change: Array, power: float = 1) -> Array:
        return change

    def respond(self, point: Point, push: Array) -> Array:
        return self.rule.respond(point.cache[0], push) / (1 + self.weight)

    def error(self, point: Point, remaining: Array) -> Array:
        return jnp.maximum(jnp.abs(remaining).sum() + residual_of(point), point.cache[1] - self.weight / LN2)

    def objective(self, point: Point) -> Array:
        return point.merit

    @property
    def rounding(self) -> Array:
        return 64 * epsilon(self.weight.dtype) + jnp.square(self.weight)


class _Stage(NamedTuple):
    state: Array
    guess: Array
    weight: Array
    spare: Array
    done: Array
    progress: Progress


def _with_guess(rule: Rule, guess: Array) -> Rule:
    return rule._replace(goal=rule.goal._replace(guess=guess))


def _last_weight(limits: Limits) -> Array:
    # At a phase transition the state is off by the root of the weight.
    return jnp.maximum(jnp.square(limits.tol), epsilon(limits.tol.dtype))


def _follow(rule: Rule, limits: Limits) -> _Stage:
    last = _last_weight(limits)

    def advance(stage: _Stage) -> _Stage:
        update = Barrier(_with_guess(rule, stage.guess), stage.weight)
        aim = Limits(jnp.maximum(limits.tol / 2, stage.weight), limits.max_steps, jnp.array(False))
        end = accelerate(update, stage.state, aim, stage.progress, STAGE_ITERATIONS)
        tilted, gap = update(end.state).cache
        on_path = gap <= jnp.maximum(limits.tol, 3 * stage.weight)
        closed = (stage.weight <= last) & (gap <= limits.tol)
        # Once the barrier is under the tolerance, only the small entries have far to go.
        shrunk = stage.weight * jnp.where(stage.weight < limits.tol, SHRINK**3, SHRINK)
        done = closed & (end.converged | (stage.spare == 0))
        return _Stage(
            end.state,
            tilted.slope,
            jnp.where(on_path, jnp.maximum(shrunk, last), stage.weight),
            stage.spare - closed,
            done | jnp.isnan(gap),
            end.progress,
        )

    width = rule.goal.excess.shape[1]
    first = _Stage(
        jnp.repeat(rule.task_mass / width, width, 1),
        rule.goal.guess,
        jnp.maximum(last, FIRST_WEIGHT),
        jnp.int32(SPARE_STAGES),
        jnp.array(False),
        Progress(jnp.int32(0), jnp.zeros(0, last.dtype)),
    )
    return lax.while_loop(
        lambda stage: ~stage.done & (stage.progress.steps < limits.max_steps), advance, first
    )


class Optimum(NamedTuple):
    joint: Array
    """[Z, U]: the state that `tilted` gives."""
    tilted: Tilted
    gap: Array
    """In bits."""
    steps: Array


def optimum(rule: Rule, limits: Limits) -> Optimum:
    """The last step towards the optimum, with implicit derivatives."""
    limits = lax.stop_gradient(limits)
    end = _follow(lax.stop_gradient(rule), limits)
    rule = _with_guess(rule, end.guess)
    state = _stationary(Barrier(rule, _last_weight(limits)), end.state)
    _, joint, _, (tilted, gap) = Barrier(rule, jnp.zeros_like(limits.tol))(state)
    return Optimum(joint, tilted, lax.stop_gradient(gap), end.progress.steps)


@jax.custom_jvp
def _stationary(update: Barrier, state: Array) -> Array:
    """A call that takes no derivative then traces none of the linear algebra."""
    return state


@_stationary.defjvp
def _stationary_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    update, state = primals

    def smooth(update: Barrier) -> Array:
        return implicit_state(update._replace(rule=update.rule.symmetric_at(share_of(state))), state)

    return jax.jvp(smooth, (update,), (tangents[0],))
