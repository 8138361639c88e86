"""Finding the solutions on either side of a goal.

The chord between two solutions lies under the curve, and the supporting line of each β lies above it. A solve
at the chord's slope either lifts the chord or shows that the curve is straight there.
"""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from jax import Array

from ibjax.bottleneck.drivers.retries import with_retries
from ibjax.bottleneck.drivers.schedule import solve_one
from ibjax.bottleneck.model.evaluation import information
from ibjax.bottleneck.model.problem import Problem
from ibjax.bottleneck.model.solution import Solution, attach
from ibjax.bottleneck.model.tradeoff import as_tradeoff
from ibjax.bottleneck.solvers.protocol import Options, Outcome
from ibjax.numerics import xp
from ibjax.numerics.safe import epsilon
from ibjax.runtime.engine import Work, fetch, under_transformation
from ibjax.tables.base import Table

LADDER = (2.0, 4.0, 10.0, 40.0, 400.0, 1e4, math.inf)
"""The β that are tried until one passes the goal. Curves bend most at small β."""
MAX_SOLVES = 60
"""As many as bisection would need; about ten are usual."""


class Goal(NamedTuple):
    """The most relevance at a rate of at most `value`, or the least rate at a relevance of at least it.

    Its methods take anything that has a `rate` and a `relevance`.
    """

    on_rate: bool
    value: float

    def position(self, figures: Any) -> float:
        """The figure that is limited."""
        return figures.rate if self.on_rate else figures.relevance

    def score(self, figures: Any) -> float:
        """The other figure, signed so that more is better."""
        return figures.relevance if self.on_rate else -figures.rate

    def room(self, figures: Any) -> float:
        """How far inside the limit the figures are; negative outside it."""
        return self.value - figures.rate if self.on_rate else figures.relevance - self.value

    def tightened(self, margin: float) -> "Goal":
        return self._replace(value=self.value - margin if self.on_rate else self.value + margin)

    def window(self, tol: float, beta: float) -> float:
        """The room that costs at most `tol` in either figure, where the curve's slope is 1/β."""
        return tol if self.on_rate else tol / max(beta, 1)


class CurvePoint(NamedTuple):
    beta: float
    rate: float
    relevance: float
    solution: Solution
    state: Any = None

    @classmethod
    def of(cls, solution: Solution, state: Any = None) -> "CurvePoint":
        return cls(float(solution.beta), float(solution.rate), float(solution.relevance), solution, state)


class Bracket(NamedTuple):
    low: CurvePoint
    high: CurvePoint
    support: CurvePoint
    """The point whose line bounds the goal's score most closely."""
    chord: float
    """The score of the mixture of `low` and `high` that meets the goal."""
    is_tight: bool
    """Whether no line leaves room above the chord."""


def require_concrete(caller: str, problem: Problem, *others: Any) -> None:
    if under_transformation(problem, *others):
        raise ValueError(f"{caller} runs on the host: call it outside jit, vmap and grad")
    if not fetch(_is_valid, problem.table, work=Work(0)):
        raise ValueError("the problem's table is invalid: build it outside jit to see which cell")


def _is_valid(table: Table) -> Array:
    return table.is_valid()


class Curve:
    """The points of one problem's curve that have been solved so far. The first is the constant encoder."""

    def __init__(self, problem: Problem, options: Options, compiled: bool | None) -> None:
        self.problem, self.options, self.compiled = problem, options, compiled
        self.tol = float(options.limits.tol)
        self.rounding = 8 * epsilon(problem.dtype)
        self.points: list[CurvePoint] = []
        self.steps = 0
        self.visit(1.0)

    @cached_property
    def information(self) -> float:
        """I(X;Y|Z), the most relevance there is."""
        return information(self.problem.table)

    @property
    def allowance(self) -> float:
        """How far past the curve's end a relevance still counts as the end."""
        return min(self.tol, 1e-8) + 8 * self.rounding * (1 + self.information)

    def visit(self, beta: float, neighbour: CurvePoint | None = None) -> CurvePoint:
        for point in self.points:
            if math.isclose(point.beta, beta, rel_tol=self.rounding):
                return point
        problem, tradeoff = self.problem, as_tradeoff(None, beta, self.problem.dtype, rank=0)

        def attempt(options: Options) -> tuple[Solution, Outcome]:
            state: Any = (
                neighbour.state if neighbour else np.zeros((*problem.table.shape[1:], 1), problem.dtype)
            )
            warm = options.solver._warm_start(problem.shape[0], xp.resized(state, options.n_clusters), 1)
            return solve_one(problem, tradeoff, self.compiled, options, warm)

        solution, outcome, self.options = with_retries(attempt, problem, self.options)
        point = CurvePoint.of(attach(solution, problem.table, problem.labels), outcome.state)
        if not math.isfinite(point.rate + point.relevance):
            raise ValueError(f"the solver overflowed at beta = {beta:.6g}; try a smaller learning rate")
        self.points.append(point)
        self.steps += int(solution.steps)
        return point

    def end(self) -> CurvePoint:
        """The least rate at the most relevance.

        With side information that can take a random encoder, which λ = 1 would round to a hard one.
        """
        soft = self.visit(LADDER[-2])
        hard = self.visit(math.inf)
        most = max(point.relevance for point in self.points)
        best = [
            point
            for point in (hard, soft, *self.points)
            if point.relevance >= most - self.rounding * (1 + most)
        ]
        return next(point for point in best if point.rate <= min(other.rate for other in best) + self.tol)

    def bracket(self, goal: Goal, near_end: bool = False) -> Bracket | None:
        """Solves until the goal, which must be positive, is pinned down. None if the curve ends before it."""
        ladder = iter(LADDER[-2:] if near_end else LADDER)
        while max(map(goal.position, self.points)) <= goal.value:
            if (beta := next(ladder, None)) is None:
                return None
            self.visit(beta)

        trust_secant, found = True, self._best_bracket(goal)
        for _ in range(MAX_SOLVES):
            if found.is_tight and self.hit(goal, found):
                break
            aim = goal.tightened(goal.window(self.tol, found.low.beta) / 4)
            nearest = sorted(self._moving_points(), key=lambda point: abs(aim.room(point)))
            secant = _secant_beta(aim, nearest, found) if trust_secant else None
            point = self.visit(secant or _chord_beta(found), found.high)
            trust_secant = point.rate > self.rounding and (
                not nearest or abs(aim.room(point)) < abs(aim.room(nearest[0])) / 2
            )
            before, found = found, self._best_bracket(goal)
            if not (secant or trust_secant) and (found.is_tight or found.chord <= before.chord):
                break
        return found

    def pin(self, goal: Goal) -> None:
        """Solves the points that fix the curve at a goal, which may be 0 or past the end."""
        margin = self.rounding * (1 + goal.value)
        if goal.value > margin and self.bracket(goal._replace(value=goal.value + margin)) is None:
            self.end()

    def hit(self, goal: Goal, found: Bracket) -> CurvePoint | None:
        """The end of the bracket that meets the goal, if it is as good as the chord."""
        point = found.low if goal.on_rate else found.high
        is_close = goal.room(point) <= goal.window(self.tol, point.beta) / 2
        loss = found.chord - goal.score(point)
        return point if loss <= (self.tol / 2 if is_close else self.rounding) else None

    def _moving_points(self) -> list[CurvePoint]:
        """Before the curve starts and at its end, the figures say nothing of how they change with β."""
        return [point for point in self.points if point.rate > self.rounding and point.beta < math.inf]

    def _best_bracket(self, goal: Goal) -> Bracket:
        points: Any = CurvePoint._make([*np.array([point[:3] for point in self.points]).T, None, None])
        past, score = np.asarray(goal.position(points) - goal.value), np.asarray(goal.score(points))
        lows, highs = np.flatnonzero(past <= 0)[:, None], np.flatnonzero(past > 0)
        chords = score[lows] + past[lows] / (past[lows] - past[highs]) * (score[highs] - score[lows])
        row, column = np.unravel_index(chords.argmax(), chords.shape)
        low, high, chord = self.points[lows[row, 0]], self.points[highs[column]], float(chords.max())

        # A local solver may have done better at one point's β from another.
        heights = (points.relevance - np.outer(1 / points.beta, points.rate)).max(1)
        lines = heights + goal.value / points.beta if goal.on_rate else (heights - goal.value) * points.beta
        support = self.points[lines.argmin()]
        noise = self.rounding * (1 + high.rate) * (1 if goal.on_rate else support.beta)
        return Bracket(low, high, support, chord, bool(lines.min() - chord <= self.tol / 2 + noise))


def _chord_beta(found: Bracket) -> float:
    rise = found.high.relevance - found.low.relevance
    return max(1.0, (found.high.rate - found.low.rate) / rise) if rise > 0 else math.inf


def _secant_beta(goal: Goal, nearest: list[CurvePoint], found: Bracket) -> float | None:
    """Extrapolates 1/β from the two points nearest to the goal; None if that leaves the bracket."""
    if len(nearest) < 2 or goal.room(nearest[0]) == goal.room(nearest[1]):
        return None
    first, second = nearest[:2]
    weight = goal.room(first) / (goal.room(first) - goal.room(second))
    slope = (1 - weight) / first.beta + weight / second.beta
    return 1 / slope if 1 / found.high.beta < slope < 1 / found.low.beta else None
