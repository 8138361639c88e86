"""From the solved points around a goal to one solution."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from ibjax.bottleneck.drivers.given_rate.bracket import Bracket, Curve, CurvePoint, Goal
from ibjax.bottleneck.drivers.given_rate.constrained import best_within_limit
from ibjax.bottleneck.drivers.given_rate.mixing import Clusters, independent, mixtures
from ibjax.bottleneck.model.encoder import LazyEncoder
from ibjax.bottleneck.model.evaluation import evaluate
from ibjax.bottleneck.model.problem import Problem
from ibjax.bottleneck.model.solution import Solution
from ibjax.numerics.devices import device_of
from ibjax.numerics.status import Status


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
    best, steps, has_ended = best_within_limit(curve, goal, starts, limit, min(found.support.beta, 1e10))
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
