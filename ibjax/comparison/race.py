"""Running a comparison: the solvers that can enter, the tuning of a learning rate, and the record."""

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ibjax.bottleneck.drivers.options import as_options, as_seed
from ibjax.bottleneck.model.problem import as_problem
from ibjax.bottleneck.model.tradeoff import as_tradeoff
from ibjax.bottleneck.solvers.blahut_arimoto import BlahutArimoto
from ibjax.bottleneck.solvers.gradient import GradientDescent
from ibjax.bottleneck.solvers.protocol import Solver
from ibjax.bottleneck.solvers.search.solver import ClusterSearch
from ibjax.comparison.result import Comparison
from ibjax.comparison.timing import Entrant, Race, Run
from ibjax.numerics.checks import as_count, as_numbers, is_traced, require
from ibjax.runtime.progress import Report, reporting

DEFAULT_LAM = (0.8, 0.9, 0.99)
MAX_RECORDS = 2**26
"""The most values of the objective that a comparison keeps."""
MAX_ENCODER_CELLS = 2**25
"""L-BFGS holds some thirty copies of the encoder."""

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
    compiled: bool | None = None,
    progress: Report | bool | None = None,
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
        compiled: whether the fixed-point solvers are compiled, as optimisers always are. By default a small
            race runs them in NumPy, as `solve` would, which spares the wait and favours the optimisers.
        progress: as in `sweep`.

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

    seed = int(as_seed(key))
    races = [Race(problem, at, n_clusters, starts, max_steps, seed, compiled) for at in tradeoff.beta]
    runs: list[Run] = []
    rates, compile_seconds = np.full(shape[:2], np.nan), []
    with reporting("comparing", progress) as report:
        for place, entrant in enumerate(entrants.values()):
            compile_seconds.append(races[0].run(entrant, 0, 0.1, 1).seconds[-1])
            for point, race in enumerate(races):
                from_all_starts = functools.cache(functools.partial(race.runs, entrant))
                if not isinstance(entrant, Solver):
                    guess = rates[place, point - 1] if point else 1.0
                    rates[place, point] = _best_rate(from_all_starts, guess, target)
                runs += from_all_starts(float(rates[place, point]))
                report(len(runs), math.prod(shape[:3]))
        references = [race.reference.objective[-1] for race in races]

    objective, seconds, steps, converged = (
        np.reshape(part, shape[:3] + np.shape(part)[1:]) for part in zip(*runs, strict=True)
    )
    best = np.maximum(objective[..., -1].max((0, 2)), references)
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


def _best_rate(from_all_starts: Callable[[float], list[Run]], guess: float, target: float) -> float:
    return tune(lambda rate: np.median([run.objective for run in from_all_starts(rate)], 0), guess, target)
