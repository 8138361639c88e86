"""Running a comparison: the solvers that can enter, the tuning of a learning rate, and the timed runs."""

import functools
import math
import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from ibjax.bottleneck.drivers.options import as_options, as_seed
from ibjax.bottleneck.drivers.solve import solve
from ibjax.bottleneck.model.problem import Problem, as_problem
from ibjax.bottleneck.model.tradeoff import as_tradeoff
from ibjax.bottleneck.solvers.blahut_arimoto import BlahutArimoto
from ibjax.bottleneck.solvers.gradient import GradientDescent
from ibjax.bottleneck.solvers.protocol import Solver
from ibjax.bottleneck.solvers.search.solver import ClusterSearch
from ibjax.comparison.result import Comparison
from ibjax.numerics.checks import as_count, as_numbers, is_traced, require

DEFAULT_LAM = (0.8, 0.9, 0.99)
MAX_RECORDS = 2**26
"""The most values of the objective that a comparison keeps."""
MAX_ENCODER_CELLS = 2**25
"""L-BFGS holds some thirty copies of the encoder."""
Entrant = Solver | Callable[[Any], Any]
"""A solver, or a function from a learning rate to an optax optimiser."""

NAMES = ("paper", "direct", "accelerated", "search", "adam", "sgd", "lbfgs")
RUNGS_A_DECADE = 2
MAX_TRIALS = 16


@functools.cache
def _built_in() -> dict[str, Entrant]:
    """One object for each name, since each new optimiser compiles again."""
    import optax

    return {
        "paper": BlahutArimoto("paper"),
        "direct": BlahutArimoto("direct", accelerate=False),
        "accelerated": BlahutArimoto(),
        "search": ClusterSearch(),
        "adam": optax.adam,
        "sgd": functools.partial(optax.sgd, momentum=0.9),
        "lbfgs": GradientDescent(optax.lbfgs()),
    }


def as_entrants(solvers: Any) -> dict[str, Entrant]:
    solvers = NAMES if solvers is None else solvers
    if not isinstance(solvers, Mapping):
        is_list = isinstance(solvers, list | tuple) and all(isinstance(name, str) for name in solvers)
        if not is_list:
            raise ValueError(f"solvers must be a list of names, or a dict by name, not {solvers!r}")
        solvers = {name: name for name in solvers}
    if not solvers:
        raise ValueError("solvers is empty")
    return {str(name): _as_entrant(given) for name, given in solvers.items()}


def _as_entrant(given: Any) -> Entrant:
    if isinstance(given, str) and given in NAMES:
        return _built_in()[given]
    if isinstance(given, Solver):
        return given
    if callable(given) and not isinstance(given, type):
        GradientDescent(given(0.1))
        return given
    raise ValueError(
        f"each of solvers must be one of {', '.join(NAMES)}, a solver such as GradientDescent(optimizer), or "
        f"a function from a learning rate to an optimiser, such as optax.adam; not {given!r}"
    )


def tune(trial: Callable[[float], np.ndarray], guess: float, target: float) -> float:
    """The best learning rate on a ladder of half decades; `trial(rate)` is the objective at each step.

    The best is the first to come within `target` of the highest objective that any rate ends at. The
    search ends when both of its neighbours do worse.
    """
    curves: dict[int, np.ndarray] = {}
    best = round(RUNGS_A_DECADE * math.log10(guess))

    def rate_of(rung: int) -> float:
        return 10 ** (rung / RUNGS_A_DECADE)

    def rank(rung: int) -> tuple[float, float, int]:
        within = curves[rung] >= max(curve[-1] for curve in curves.values()) - target
        return within.argmax() if within[-1] else math.inf, -curves[rung][-1], abs(rung - best)

    while len(curves) < MAX_TRIALS:
        untried = [rung for rung in (best - 1, best, best + 1) if rung not in curves]
        if not untried:
            break
        curves.update({rung: trial(rate_of(rung)) for rung in untried})
        best = min(curves, key=rank)
    return rate_of(best)


def compare(
    problem: Any,
    lam: Any = None,
    *,
    beta: Any = None,
    n_clusters: int | None = None,
    solvers: Any = None,
    starts: int = 3,
    max_steps: int = 1000,
    target: float = 1e-4,
    key: Any = None,
    progress: Callable[[int, int], None] | None = None,
) -> Comparison:
    """Run several solvers from the same random encoders, and record the objective against steps and time.

    The best known objective is the best of all runs and of one `ClusterSearch` that is left to finish.

    Args:
        problem, n_clusters, key: as in `solve`.
        lam, beta: the trade-offs; λ = 0.8, 0.9 and 0.99 by default.
        solvers: a list of names, by default all of "paper", "direct", "accelerated", "search", "adam", "sgd"
            (momentum 0.9) and "lbfgs". Or a dict from your own names to such names, to solvers, or to
            functions from a learning rate to an optax optimiser. Such an optimiser is tried at several
            rates for each λ, and is credited with the rate whose median over the starts does best.
        starts: how many random encoders each solver starts from.
        max_steps: the steps that each run may take.
        target: the distance from the best known objective, in bits, that counts as arriving.
        progress: called as `progress(done, total)`.

    >>> result = compare([[45, 5], [5, 45]], beta=2, solvers=["search"], starts=2, max_steps=200)
    >>> result.to_frame()[["solver", "arrived"]]
       solver  arrived
    0  search        2
    """
    problem, entrants = as_problem(problem), as_entrants(solvers)
    tradeoff = as_tradeoff(DEFAULT_LAM if lam is None and beta is None else lam, beta, problem.dtype, rank=1)
    tradeoff = tradeoff.astype(problem.dtype)
    if is_traced(problem.table, tradeoff):
        raise ValueError("compare reads the clock; call it outside jit, vmap and grad")
    starts, max_steps = as_count("starts", starts), as_count("max_steps", max_steps)
    given = as_numbers("target", target, 0)
    target = float(require("target", given, (given > 0) & (given < np.inf), "it must be positive, in bits"))
    n_clusters = as_options(problem, n_clusters, key=key).n_clusters
    shape = (len(entrants), len(tradeoff.lam), starts, max_steps)
    _check_size(shape, problem.shape[0], n_clusters)

    # The labels would only make new programs compile.
    race = _Race(Problem(problem.table, problem.has_side), n_clusters, int(as_seed(key)), max_steps)
    runs: list[_Run] = []
    rates, compile_seconds = np.full(shape[:2], np.nan), []
    report = progress or (lambda done, total: None)
    total = (shape[0] * starts + 1) * shape[1]
    for place, entrant in enumerate(entrants.values()):
        compile_seconds.append(race.run(entrant, tradeoff.beta[0], 0, 0.1, 1).seconds[-1])
        for point, at in enumerate(tradeoff.beta):
            from_all_starts = functools.cache(functools.partial(race.from_all_starts, entrant, at, starts))
            if not isinstance(entrant, Solver):
                rates[place, point] = _best_rate(
                    from_all_starts, rates[place, point - 1] if point else 1.0, target
                )
            runs += from_all_starts(float(rates[place, point]))
            report(len(runs), total)

    objective, seconds, steps, converged = (
        np.reshape(part, shape[:3] + np.shape(part)[1:]) for part in zip(*runs, strict=True)
    )
    best = objective[..., -1].max((0, 2))
    for point, at in enumerate(tradeoff.beta):
        reference = race.run(ClusterSearch(), at, starts, 0.0, ClusterSearch.default_max_steps)
        best[point] = max(best[point], reference.objective[-1])
        report(len(runs) + point + 1, total)
    records = (objective, seconds, steps, converged, rates, np.array(compile_seconds))
    return Comparison(tuple(entrants), np.asarray(tradeoff.lam), best, target, *records)


def _check_size(shape: tuple[int, int, int, int], n_rows: int, n_clusters: int) -> None:
    if np.prod(shape, dtype=float) > MAX_RECORDS:
        raise ValueError(
            f"solvers × values of λ × starts × max_steps is {' × '.join(map(str, shape))}; the limit is "
            f"{MAX_RECORDS:,} in all"
        )
    if n_rows * n_clusters > MAX_ENCODER_CELLS:
        raise ValueError(
            f"a comparison holds whole encoders, of {n_rows:,} rows × {n_clusters:,} clusters; the limit "
            f"is {MAX_ENCODER_CELLS:,} cells. Use fewer clusters."
        )


class _Run(NamedTuple):
    objective: np.ndarray
    seconds: np.ndarray
    steps: int
    converged: bool


class _Race(NamedTuple):
    """What all runs share."""

    problem: Problem
    n_clusters: int
    seed: int
    max_steps: int

    def run(self, entrant: Entrant, beta: Any, start: int, rate: float, budget: int) -> _Run:
        """One timed solve. Its steps are taken to be equally long."""
        dtype, random = self.problem.dtype, np.random.default_rng([self.seed, start])
        init = random.dirichlet(np.ones(self.n_clusters), self.problem.shape[0]).astype(dtype)
        inputs = jax.block_until_ready(jax.device_put((beta, init, dtype.type(rate), np.int32(budget))))
        n_recorded = None if isinstance(entrant, ClusterSearch) else self.max_steps
        began = time.perf_counter()
        outputs = jax.block_until_ready(_solve(self.problem, *inputs, entrant, n_recorded))
        seconds = time.perf_counter() - began
        final, history, steps, converged = jax.device_get(outputs)
        share = np.minimum(np.arange(1, self.max_steps + 1) / max(int(steps), 1), 1)
        curve = np.where(share < 1, final if history is None else history, final).astype(float)
        return _Run(np.where(np.isnan(curve), -np.inf, curve), seconds * share, int(steps), bool(converged))

    def trace(self, entrant: Entrant, beta: Any, start: int, rate: float) -> _Run:
        if not isinstance(entrant, ClusterSearch):
            return self.run(entrant, beta, start, rate, self.max_steps)
        # On its way the search holds more clusters than allowed, so a history would flatter it. It is run
        # afresh with growing budgets, and credited only with what it returns.
        objective, seconds = np.empty((2, self.max_steps))
        budgets = np.geomspace(1, self.max_steps, 2 * self.max_steps.bit_length())
        for budget in np.unique(budgets.round().astype(int)):
            run = self.run(entrant, beta, start, rate, budget)
            since = min(max(run.steps, 1), budget) - 1
            objective[since:], seconds[since:] = run.objective[-1], run.seconds[-1]
            if run.steps < budget:
                break
        return _Run(objective, seconds, run.steps, run.converged)

    def from_all_starts(self, entrant: Entrant, beta: Any, starts: int, rate: float) -> list[_Run]:
        return [self.trace(entrant, beta, start, rate) for start in range(starts)]


def _best_rate(from_all_starts: Callable[[float], list[_Run]], guess: float, target: float) -> float:
    return tune(lambda rate: np.median([run.objective for run in from_all_starts(rate)], 0), guess, target)


@jax.jit(static_argnames=("entrant", "history"))
def _solve(
    problem: Problem,
    beta: Array,
    init: Array,
    rate: Array,
    budget: Any,
    entrant: Entrant,
    history: int | None,
) -> tuple:
    """One program for all rates, starts and λ. It leaves out `gap`, which is no part of the race."""
    solver = entrant if isinstance(entrant, Solver) else GradientDescent(entrant(rate))
    n_clusters = init.shape[1]
    found = solve(
        problem, beta=beta, n_clusters=n_clusters, solver=solver, init=init, max_steps=budget, history=history
    )
    return found.objective, found.history, found.steps, found.converged
