"""Solving a convex problem to its exact gap, along the path of a logarithmic barrier.

At the optimum most entries of the state are often zero. A multiplicative update cannot bring back an
entry that a Newton step removed too early, so a shrinking barrier keeps every entry in play.
"""

from typing import Any, NamedTuple, Protocol

from jax import Array
from jax.typing import ArrayLike

from ibjax.fixed_point.implicit import implicit_state
from ibjax.fixed_point.newton import LEAST_KEPT, NewtonStep, newton_step, residual_of
from ibjax.fixed_point.trust_region import accelerate
from ibjax.fixed_point.update import Limits, Operator, Point, Progress
from ibjax.numerics import flow, xp
from ibjax.numerics.safe import LN2, epsilon, floor, normalise, safe_divide
from ibjax.runtime.engine import Work
from ibjax.shannon.tilting import AT_RATE, CostGoal, Tilted

FIRST_WEIGHT = 0.03
SHRINK = 0.03
STAGE_ITERATIONS = 12
RATE_ROOM = 3
"""A given rate is held at this many times the weight or more: under the weight, steps are very short."""
USUAL_DIRECT_STEPS, USUAL_PRODUCTS = 100, 5000
MAX_SIZE = 2048
"""A larger linear system gets conjugate gradients."""


class Response(NamedTuple):
    """A symmetric n×n matrix, as `own` − `factor` `factor`ᵀ."""

    own: Array
    """[n, n], or [n] for a diagonal."""
    factor: Array
    """[n, rank]."""


class Rule(Protocol):
    """A Blahut-Arimoto step on a state [Z, U], whose rows sum to `task_mass` [Z, 1]. A named tuple."""

    @property
    def goal(self) -> CostGoal: ...

    @property
    def task_mass(self) -> Array: ...

    def step(self, share: Array) -> tuple[Array, Tilted]:
        """The next state, from the present one with its rows normalised."""

    def respond(self, tilted: Tilted, push: Array) -> Array:
        """The change of the next state, given a relative change of the present one."""

    def response(self, tilted: Tilted) -> Response:
        """`respond` as a matrix, [ZU, ZU]."""

    @property
    def system_size(self) -> int:
        """Of the linear system in a direct Newton step."""

    def symmetric_at(self, binds: Array) -> "Rule":
        """A rule with the same fixed points, whose Jacobian at this one is exactly `respond`."""


def default_max_steps(system_size: int) -> int:
    """A direct Newton step counts as one; conjugate gradients count each product."""
    return 2000 if system_size <= MAX_SIZE else 200_000


def work_of(cells: int, system_size: int) -> Work:
    """Of one target, where a pass makes `cells` entries."""
    if system_size <= MAX_SIZE:
        return Work(cells, USUAL_DIRECT_STEPS, system_size**2)
    return Work(cells, USUAL_PRODUCTS)


def share_of(state: Array) -> Array:
    return xp.at_least(normalise(state, 1, 1 / state.shape[1]), floor(state.dtype))


class Barrier(NamedTuple):
    """A rule's step, mixed with the uniform state. At its fixed point the gap is under `weight` nats."""

    rule: Rule
    weight: Array

    def __call__(self, state: Array) -> Point:
        share, uniform = share_of(state), self.rule.task_mass / state.shape[1]
        image, tilted = self.rule.step(share)
        # No encoder beats this step's by more than the log of the largest growth of an entry.
        growth = safe_divide(image, self.rule.task_mass) / share
        gap = xp.log(xp.maximum(growth.max(), 1)) / LN2
        merit = self.rule.goal.merit(tilted) + self.weight * (uniform * xp.log(share)).sum()
        return Point(state, (image + self.weight * uniform) / (1 + self.weight), merit, (tilted, gap))

    def metric(self, scale: Array, power: float = 1) -> Operator:
        return lambda change: change

    def respond(self, point: Point, push: Array) -> Array:
        return self.rule.respond(point.cache[0], push) / (1 + self.weight)

    def response(self, point: Point) -> Response:
        own, factor = self.rule.response(point.cache[0])
        return Response(own / (1 + self.weight), factor / xp.sqrt(1 + self.weight))

    def error(self, point: Point, remaining: Array) -> Array:
        return xp.maximum(abs(remaining).sum() + residual_of(point), point.cache[1] - self.weight / LN2)

    def objective(self, point: Point) -> Array:
        return point.merit

    @property
    def rounding(self) -> Array:
        return 64 * epsilon(self.weight.dtype) + self.weight**2


class _Stage(NamedTuple):
    state: Array
    guess: Array
    binds: Array
    weight: Array
    done: Array
    progress: Progress


def _with_goal(rule: Any, **fields: Array) -> Rule:
    return rule._replace(goal=rule.goal._replace(**fields))


def _last_weight(goal: CostGoal, limits: Limits) -> Array:
    # At a phase transition the state is off by the root of the weight.
    weight = xp.minimum(limits.tol**2, xp.where(goal.kind == AT_RATE, goal.value / RATE_ROOM, 1))
    return xp.stop_gradient(xp.maximum(weight, epsilon(weight.dtype)))


def _follow(rule: Rule, limits: Limits) -> _Stage:
    last, width = _last_weight(rule.goal, limits), rule.goal.excess.shape[1]
    newton = direct_step if rule.system_size <= MAX_SIZE else newton_step

    def advance(stage: _Stage) -> _Stage:
        value = xp.maximum(rule.goal.value, xp.where(rule.goal.kind == AT_RATE, RATE_ROOM * stage.weight, 0))
        update = Barrier(_with_goal(rule, value=value, guess=stage.guess), stage.weight)
        aim = Limits(xp.maximum(limits.tol / 2, stage.weight), limits.max_steps, xp.FALSE)
        end = accelerate(update, stage.state, aim, stage.progress, STAGE_ITERATIONS, newton)
        tilted, gap = end.point.cache
        on_path = gap <= xp.maximum(limits.tol, 3 * stage.weight)
        closed = (stage.weight <= last) & (gap <= limits.tol)
        # Once the barrier is under the tolerance, only the small entries have far to go.
        shrunk = stage.weight * xp.where(stage.weight < limits.tol, SHRINK**3, SHRINK)
        return _Stage(
            end.point.state,
            tilted.slope,
            tilted.binds,
            xp.where(on_path, xp.maximum(shrunk, last), stage.weight),
            closed | xp.isnan(gap),
            end.progress,
        )

    first = _Stage(
        (rule.task_mass / width).repeat(width, 1),
        rule.goal.guess,
        xp.FALSE,
        xp.maximum(last, FIRST_WEIGHT),
        xp.FALSE,
        Progress(xp.int32(0), xp.zeros_like(last, shape=0)),
    )
    return flow.while_loop(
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
    limits = xp.stop_gradient(limits)
    end = _follow(xp.stop_gradient(rule), limits)
    rule = _with_goal(rule, guess=end.guess, found=end.guess)
    state = implicit_state(Barrier(rule.symmetric_at(end.binds), _last_weight(rule.goal, limits)), end.state)
    point = Barrier(rule, 0 * limits.tol)(state)
    tilted, gap = point.cache
    return Optimum(point.image, tilted, xp.stop_gradient(gap), end.progress.steps)


def system_size(size: int, rank: int) -> int:
    """Of the dense system that stands for a diagonal of `size` and a factor of `rank`."""
    return min(size, 2 * rank)


def solve_shifted(shift: float, response: Response, right_side: Array) -> Array:
    """(shift − response)⁻¹ right_side. With a diagonal and a narrow factor, its time is linear in n."""
    own, factor = response
    size, rank = factor.shape
    if own.ndim == 2 or system_size(size, rank) == size:
        unit = xp.eye(size, factor)
        own = own if own.ndim == 2 else unit * own[None, :]
        return xp.solve(shift * unit - own + xp.matmul(factor, factor.T), right_side)
    # Woodbury's identity would divide by the smallest of the diagonal, which are near rounding. So those
    # unknowns stay in the system, beside factorᵀ·solution.
    diagonal, unit = shift - own, xp.eye(rank, factor)
    kept = xp.argsort(diagonal)[:rank]
    inverse = xp.set_at(1 / diagonal, kept, 0)
    scaled = factor.T * inverse[None, :]
    upper = xp.concatenate([unit * diagonal[kept][None, :], factor[kept]], 1)
    lower = xp.concatenate([-factor[kept].T, unit + xp.matmul(scaled, factor)], 1)
    both = xp.solve(
        xp.concatenate([upper, lower]), xp.concatenate([right_side[kept], xp.matmul(scaled, right_side)])
    )
    return xp.set_at((right_side - xp.matmul(factor, both[rank:])) * inverse, kept, both[:rank])


def direct_step(update: Any, point: Point, radius: ArrayLike, *_: Any) -> NewtonStep:
    """As `newton_step`, from the whole Jacobian, for an update with a `response` and no metric.

    A smooth source or channel on a fine grid has curvatures from one down to rounding, which conjugate
    gradients take tens of thousands of products to resolve.
    """
    scale = xp.maximum(point.state, point.image)
    root = xp.sqrt(scale)
    inverse_root = safe_divide(root, scale).ravel()
    own, factor = update.response(point)
    own = own * (inverse_root**2 if own.ndim == 1 else inverse_root[:, None] * inverse_root[None, :])
    residual = point.image - point.state
    coordinates = solve_shifted(
        1 + epsilon(scale.dtype) ** 0.8,
        Response(own, factor * inverse_root[:, None]),
        residual.ravel() * inverse_root,
    ).reshape(scale.shape)
    remaining = xp.where(xp.isfinite(coordinates).all(), root * coordinates - residual, 0)

    # Clipping single entries would spoil a step whose large terms nearly cancel, so all of it is shortened.
    length = xp.sqrt(xp.vdot(coordinates, coordinates))
    fall = safe_divide(-remaining, point.image).max()
    part = 1 / xp.maximum(xp.fmax(length / radius, fall / (1 - LEAST_KEPT)), 1)
    proposal = point.image + part * remaining
    return NewtonStep(proposal, part * length, update.error(point, remaining), xp.int32(0))
