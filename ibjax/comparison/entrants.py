"""The solvers that can enter a comparison, and the tuning of a learning rate."""

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ibjax.bottleneck.solvers.blahut_arimoto import BlahutArimoto
from ibjax.bottleneck.solvers.gradient import GradientDescent
from ibjax.bottleneck.solvers.protocol import Solver
from ibjax.bottleneck.solvers.search.solver import ClusterSearch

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
