"""Timed runs. They compile as little as they can, since compiling is most of a small comparison's wait."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import jax
import numpy as np

from ibjax.bottleneck.drivers.options import as_options
from ibjax.bottleneck.drivers.solve import solve
from ibjax.bottleneck.model.problem import Problem
from ibjax.bottleneck.model.rule import DirectRule
from ibjax.bottleneck.model.tradeoff import Tradeoff, as_tradeoff
from ibjax.bottleneck.solvers import gradient
from ibjax.bottleneck.solvers.gradient import GradientDescent
from ibjax.bottleneck.solvers.protocol import Options, Solver
from ibjax.bottleneck.solvers.search.solver import ClusterSearch
from ibjax.fixed_point.update import Progress
from ibjax.numerics import xp
from ibjax.runtime import engine, forks
from ibjax.tables.base import Table

Entrant = Solver | Callable[[Any], Any]
"""A solver, or a function from a learning rate to an optax optimiser."""


class Run(NamedTuple):
    objective: np.ndarray
    seconds: np.ndarray
    steps: int
    converged: bool


class _Setting(NamedTuple):
    """A run's arrays. One program serves all starts, budgets, learning rates and λ."""

    table: Table
    tradeoff: Tradeoff
    options: Options
    rate: Any

    @property
    def rule(self) -> DirectRule:
        return DirectRule.of(self.table, self.tradeoff)

    @property
    def unspent(self) -> Progress:
        return Progress(xp.int32(0), xp.full_like(self.rate, np.nan, shape=self.options.history or 0))


@dataclass(frozen=True)
class Race:
    """The runs at one β."""

    problem: Problem
    beta: Any
    n_clusters: int
    starts: int
    max_steps: int
    seed: int
    compiled: bool | None

    @cached_property
    def reference(self) -> Run:
        """Of the default solver, from a start of its own, and left to finish."""
        plain = partial(solve, beta=self.beta, n_clusters=self.n_clusters, init=self._start(self.starts))
        found, seconds = _timed(plain, self.problem)
        return self._record(found.objective, [], found.steps, found.converged, seconds)

    def runs(self, entrant: Entrant, rate: float) -> list[Run]:
        is_search = isinstance(entrant, ClusterSearch)
        # A closed form leaves nothing to race.
        if self.beta <= 1 or (is_search and not self.reference.steps):
            return [self.reference] * self.starts
        run = self._at_growing_budgets if is_search else self.run
        return [run(entrant, start, rate, self.max_steps) for start in range(self.starts)]

    def run(self, entrant: Entrant, start: int, rate: float, budget: int) -> Run:
        problem, solver = self.problem, entrant if isinstance(entrant, Solver) else GradientDescent()
        history = None if isinstance(entrant, ClusterSearch) else self.max_steps
        options = as_options(
            problem, self.n_clusters, solver, self._start(start), None, None, budget, history
        )
        tradeoff = as_tradeoff(None, self.beta, problem.dtype, rank=0).astype(problem.dtype)
        options = replace(options, limits=solver._limits(options))
        setting = _Setting(problem.table, tradeoff, options, problem.dtype.type(rate))
        setting = jax.block_until_ready(jax.device_put(setting))
        # The same for every solver, so that all the fixed-point ones run in the same way.
        cells = (problem.shape[0] + math.prod(problem.shape[1:])) * self.n_clusters
        work = engine.Work(cells, self.starts * self.max_steps)
        if isinstance(solver, GradientDescent):
            return self._record(*_descend(setting, entrant, work._replace(passes=1)))
        way = engine.choose(_iterate, (setting,), work, self.compiled)
        (final, history, steps, converged), seconds = _timed(way, way.take(setting))
        return self._record(final, history, steps, converged, seconds)

    def _start(self, start: int) -> np.ndarray:
        random = np.random.default_rng([self.seed, start])
        return random.dirichlet(np.ones(self.n_clusters), self.problem.shape[0]).astype(self.problem.dtype)

    def _at_growing_budgets(self, entrant: Entrant, start: int, rate: float, most: int) -> Run:
        """On its way the search holds more clusters than allowed, so a history would flatter it."""
        objective, seconds = np.empty((2, most))
        for budget in np.unique(np.geomspace(1, most, 2 * most.bit_length()).round().astype(int)):
            run = self.run(entrant, start, rate, budget)
            since = min(max(run.steps, 1), budget) - 1
            objective[since:], seconds[since:] = run.objective[-1], run.seconds[-1]
            if run.steps < budget:
                break
        return Run(objective, seconds, run.steps, run.converged)

    def _record(self, final: Any, history: Any, steps: Any, converged: Any, seconds: float) -> Run:
        """The steps are taken to be equally long. One that made no new iterate repeats the value before."""
        share = np.minimum(np.arange(1, self.max_steps + 1) / max(int(steps), 1), 1)
        curve = np.full(self.max_steps, float(final))
        if len(history := np.asarray(history)):
            known = np.maximum.accumulate(np.where(np.isnan(history), 0, np.arange(len(history))))
            curve = np.where(share < 1, history[known], curve)
        return Run(np.where(np.isnan(curve), -np.inf, curve), seconds * share, int(steps), bool(converged))


def _timed(program: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    began = time.perf_counter()
    return jax.block_until_ready(program(*arguments)), time.perf_counter() - began


def _iterate(setting: _Setting) -> tuple:
    """A fixed-point solver's own loop, without `gap` and the other figures of a solution."""
    rule, options = setting.rule, setting.options
    end = options.solver._run(rule, options, None, setting.unspent)
    steps, history = end.progress
    final = rule.objective(rule(end.state)) if end.encoder is None else history[steps - 1]
    return final, history, steps, end.converged


def _descend(setting: _Setting, entrant: Entrant, work: engine.Work) -> tuple:
    """As `GradientDescent` runs: its steps compiled, but its verdicts on the host and off the clock."""
    forks.require_compiler("an optax optimiser")
    (run, memory), seconds = _timed(_begin, setting, entrant)
    way = engine.choose(_review, (setting, run), work)
    taken = way.take(setting)
    while True:
        (run, memory), spent = _timed(_stretch, setting, entrant, run, memory)
        run, seconds = way(taken, way.take(run)), seconds + spent
        if not run.goes_on:
            return run.best.objective, run.progress.history, run.progress.steps, run.converged, seconds
        run = jax.block_until_ready(way.give(run))


def _optimizer(setting: _Setting, entrant: Any) -> Any:
    return entrant.optimizer if isinstance(entrant, GradientDescent) else entrant(setting.rate)


@jax.jit(static_argnames="entrant")
def _begin(setting: _Setting, entrant: Entrant) -> tuple[gradient.Descent, Any]:
    return gradient.begin(setting.rule, setting.options, _optimizer(setting, entrant), setting.unspent)


@jax.jit(static_argnames="entrant")
def _stretch(setting: _Setting, entrant: Entrant, run: gradient.Descent, memory: Any) -> tuple:
    return gradient.stretch(setting.rule, setting.options, _optimizer(setting, entrant), run, memory)


def _review(setting: _Setting, run: gradient.Descent) -> gradient.Descent:
    return gradient.review(setting.rule, setting.options, run)
