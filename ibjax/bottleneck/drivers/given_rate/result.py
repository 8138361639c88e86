"""From the solved points around a goal to one solution."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import Array

from ibjax.bottleneck.drivers.given_rate.bracket import Bracket, Curve, CurvePoint, Goal
from ibjax.bottleneck.drivers.given_rate.mixing import Clusters, independent, mixtures
from ibjax.bottleneck.model.encoder import LazyEncoder
from ibjax.bottleneck.model.evaluation import evaluate
from ibjax.bottleneck.model.problem import Problem
from ibjax.bottleneck.model.rule import DirectRule, Source
from ibjax.bottleneck.model.solution import Solution
from ibjax.fixed_point.ascent import ascend
from ibjax.numerics import xp
from ibjax.numerics.devices import device_of
from ibjax.numerics.safe import LN2
from ibjax.numerics.status import Status
from ibjax.runtime import engine
from ibjax.shannon.tilting import AT_COST, AT_RATE, CostGoal, excess_over_least
from ibjax.tables import kernel
from ibjax.tables.base import Table

SCREENING_STEPS, N_REFINED, MOST_STEPS = 24, 4, 2000
"""Every start takes the first number of steps, and so many of the best go on."""
RANDOM_STARTS, RANDOM_CELLS = 24, 10**5
"""Local optima are common under a limit. A tall table gets fewer starts, of so many entries between them."""
MISS = 1e3
"""The score that a start loses for each bit by which it misses the goal: more than any bit can gain."""


def best_solution(curve: Curve, goal: Goal, n_clusters: int | None) -> Solution:
    """The solution that meets the goal best. By default it has one cluster more than the curve's points."""
    before = curve.steps
    solution = _meet(curve, goal, lambda: n_clusters or curve.options.n_clusters + 1)
    return _replaced(solution, steps=min(curve.steps - before, 2**31 - 1))


def _meet(curve: Curve, goal: Goal, limit: Callable[[], int]) -> Solution:
    """A default limit grows when the curve has to widen."""
    n_rows = curve.problem.shape[0]
    most_rate = math.log2(n_rows if curve.options.may_widen else min(limit(), n_rows))
    most = most_rate if goal.on_rate else curve.information
    # The figures are computed once more from the finished encoder, and must still meet the goal then.
    margin = curve.rounding * (1 + min(goal.value, most))
    while goal.value > (margin if goal.on_rate else 0):
        aim = goal.tightened(margin)
        found = curve.bracket(aim, near_end=goal.value >= most - curve.allowance)
        if found is None:
            end = curve.end()
            if goal.room(end) < -curve.allowance:
                raise ValueError(
                    f"relevance is {goal.value:.10g} bits, but the best encoder found with n_clusters = "
                    f"{limit()} keeps {end.relevance:.10g} of {most:.10g}; raise n_clusters"
                )
            return _widened(curve, end, limit())
        solution = _between(curve, found, aim, margin, limit())
        if goal.room(CurvePoint.of(solution)) >= 0:
            return solution
        margin *= 4
    return _widened(curve, curve.points[0], limit())


def _between(curve: Curve, found: Bracket, goal: Goal, margin: float, limit: int) -> Solution:
    """The best encoder with `limit` clusters that misses the goal by less than `margin`."""
    table, hit = curve.problem.table, curve.hit(goal, found)
    # A tall table's encoder is best left to be computed on demand.
    if hit and (isinstance(hit.solution._encoder, LazyEncoder) or hit.beta == math.inf):
        return _widened(curve, hit, limit)
    low, high = (Clusters.of(table, np.asarray(end.solution.encoder)).live() for end in found[:2])
    # On a straight stretch the rate at one β is not unique, so a closed gap counts as well.
    support = found.support.solution
    converged = found.is_tight and bool(support.converged or float(support.gap) <= curve.tol)

    def shortfall(clusters: Clusters) -> float:
        return found.chord - goal.score(clusters) if goal.room(clusters) >= -margin / 2 else math.inf

    allowed = [low, high]
    for mixture in mixtures(low, high, goal):
        if shortfall(mixture) <= curve.tol / 2 + margin * (1 if goal.on_rate else found.support.beta):
            if len(mixture) > min(limit, int(np.count_nonzero(mixture.row_mass)) + 1):
                mixture = independent(mixture, goal)
            if len(mixture) <= limit:
                return _solution(curve, found.support, mixture, limit, converged)
            break
        if len(mixture) <= limit:
            allowed.append(mixture)

    starts = [own.encoder for own in allowed]
    best, steps, has_ended = _best_within_limit(curve, goal, starts, limit, min(found.support.beta, 1e10))
    curve.steps += steps
    best = min([best, *allowed], key=shortfall)
    solution = _solution(curve, found.support, best, limit, converged and has_ended)
    return _replaced(solution, limit_binds=solution.limit_binds or shortfall(best) > curve.tol)


def _widened(curve: Curve, point: CurvePoint, limit: int) -> Solution:
    """A point's own solution, with `limit` clusters."""
    solution = point.solution
    if len(solution.cluster_mass) == limit:
        return solution
    return _with_encoder(curve.problem, solution, np.asarray(solution.encoder), limit)


def _solution(curve: Curve, support: CurvePoint, clusters: Clusters, limit: int, converged: bool) -> Solution:
    mass = clusters.mass
    order = np.argsort(-mass, kind="stable")
    encoder = np.where(clusters.row_mass[:, None] > 0, clusters.encoder, mass)[:, order]
    solution = _with_encoder(curve.problem, support.solution, encoder / encoder.sum(1, keepdims=True), limit)
    status = Status(int(support.solution.status))
    if status in (Status.SUCCESS, Status.MAX_STEPS):
        status = Status.SUCCESS if converged else Status.MAX_STEPS
    n_active = np.count_nonzero(mass > curve.rounding)
    return _replaced(solution, converged=status == Status.SUCCESS, status=status, n_active=n_active)


def _with_encoder(problem: Problem, solution: Solution, encoder: np.ndarray, limit: int) -> Solution:
    """Keeps the solution's trade-off and its bound on the optimum there."""
    encoder = np.pad(encoder.astype(problem.dtype), [(0, 0), (0, limit - encoder.shape[1])])
    figures = evaluate(problem, encoder)
    beta = float(solution.beta)
    objective = float(solution.lam) * float(figures.relevance) - float(figures.rate) / (1 + beta)
    gap = max(float(solution.objective) + float(solution.gap) - objective, 0)
    stored = jax.device_put(encoder, device_of(solution))
    return _replaced(replace(solution._holding(stored), **vars(figures)), objective=objective, gap=gap)


def _replaced(solution: Solution, **scalars: Any) -> Solution:
    """With these fields in their own dtypes, and on its device."""
    arrays = {name: np.asarray(value, getattr(solution, name).dtype) for name, value in scalars.items()}
    return replace(solution, **jax.device_put(arrays, device_of(solution)))


def _best_within_limit(
    curve: Curve, goal: Goal, starts: list[np.ndarray], width: int, beta: float
) -> tuple[Clusters, int, bool]:
    """The best from these encoders and some random ones; the steps taken; and whether it converged.

    With a limit on clusters the curve is not concave, and no β reaches its dents. So each Blahut-Arimoto step
    picks the β whose encoder just meets the goal. The step's bounds on rate and relevance hold for any state,
    so every iterate meets the goal once one has, and the score never falls.
    """
    table, rng = curve.problem.table, np.random.default_rng(int(curve.options.seed))
    n_random = min(RANDOM_STARTS, RANDOM_CELLS // (table.shape[0] * width))
    drawn = rng.dirichlet(np.full(width, 0.3), (len(starts) + n_random, table.shape[0]))
    for own, start in zip(drawn, starts, strict=False):
        own[:] = 0.999 * np.pad(start, [(0, 0), (0, width - start.shape[1])]) + 0.001 * own
    clusters = [Clusters.of(table, own) for own in drawn]
    # The margin covers the rounding of the search for β.
    aim = goal.tightened(goal.window(curve.tol, beta) / 200)
    move = partial(_step, table, aim, clusters[0].row_mass, beta)

    def step(states: Any) -> Any:
        moved = [move(state) for state in np.moveaxis(states, -1, 0)]
        scores = [goal.score(own) + MISS * min(goal.room(own), 0) for own in moved]
        return np.stack([own.state for own in moved], -1), np.array(scores)

    def is_rising(found: Any) -> Any:
        return found.gain > curve.tol / 1000

    states: Any = np.stack([own.state for own in clusters], -1)
    most = min(MOST_STEPS, int(curve.options.limits.max_steps))
    found, screening = ascend(step, states, min(SCREENING_STEPS, most), is_rising)
    found, refining = ascend(step, found.image[..., np.argsort(-found.value)[:N_REFINED]], most, is_rising)
    best = found.take(found.value.argmax())
    return move(best.best), int(screening * len(clusters) + refining * len(found.value)), not is_rising(best)


def _step(table: Table, goal: Goal, row_mass: Any, beta: Any, state: Any) -> Clusters:
    """The encoder softmax(share + β·gain) at the β that meets the goal, which is near `beta`."""
    work = engine.Work(table.shape[0] * state.shape[-1])
    share, gain = engine.fetch(_row_factors, table, state.astype(table.dtype), work=work)
    least, unit, excess = excess_over_least(-gain, xp.TRUE, 0 * gain)
    value = goal.value * LN2 if goal.on_rate else (-row_mass @ least - goal.value * LN2) / unit
    kind: Any = AT_RATE if goal.on_rate else AT_COST
    with np.errstate(all="ignore"):
        tilted = CostGoal(row_mass, excess, xp.TRUE, kind, xp.maximum(value, 0), beta * unit).tilt(share)
    return Clusters.of(table, np.asarray(tilted.encoder))


def _row_factors(table: Table, state: Array) -> tuple[Array, ...]:
    """The direct rule's logits [X, U] are the first of these plus β times the second."""
    rule = DirectRule(Source.of(table), state.dtype.type(1), state.dtype.type(1))
    rows, factors = rule.source.rows, [xp.broadcast_to(part, state.shape) for part in rule.log_factors(state)]
    return tuple(
        map(
            rows.unpad,
            kernel.per_row(rows, lambda block: [block.average(kernel.flat(part)) for part in factors]),
        )
    )
