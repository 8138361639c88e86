"""One solver's sweep, in a process of its own so that the first call and the peak memory are its own.

It runs in the peers' environment too, so only NumPy is imported before the solver is known.
"""

import json
import math
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from experiments.benchmarks import numpy_loop
from experiments.benchmarks.memory import peak_resident_bytes

WARM_SECONDS = 3.0
"""After its first call a short sweep is repeated for about this long, and the median counts."""
LONG_SECONDS = 60.0
"""A first call that takes longer is not repeated."""


def objective(table: np.ndarray, encoder: np.ndarray, beta: float) -> float:
    """The one outside score of an encoder [X, U] on a table [X, Y], in bits."""

    def information(joint: np.ndarray) -> float:
        margins = (joint.sum(0), joint.sum(1), joint)
        first, second, both = (-(p[p > 0] * np.log2(p[p > 0])).sum() for p in margins)
        return first + second - both

    return (beta * information(table.T @ encoder) - information(table.sum(1)[:, None] * encoder)) / (1 + beta)


def sweeper(name: str, table: np.ndarray, betas: np.ndarray) -> Callable[[], Any]:
    """A call that gives the encoders; for embo, which returns none, rate and relevance."""
    if name == "NumPy":
        return lambda: numpy_loop.anneal(table[..., None], betas)
    if name == "embo":
        from embo import InformationBottleneck

        p_x, p_y = table.sum(1), table.sum(0)
        np.random.seed(0)
        # It has bits inside its exponential, so it needs β·ln 2. Restarts and iterations are its defaults.
        return lambda: [
            InformationBottleneck.beta_iter(1, beta * math.log(2), p_x, p_y, table.T / p_x, len(p_x), 3, 100)
            for beta in betas
        ]
    import jax

    import ibjax

    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_enable_compilation_cache", False)
    return lambda: jax.block_until_ready(
        ibjax.sweep(table, beta=betas, compiled=None if name == "ibjax" else True)
    )


def race(name: str, table: np.ndarray, betas: np.ndarray) -> dict[str, Any]:
    sweep = sweeper(name, table, betas)
    times: list[float] = []
    while not times or (times[0] < LONG_SECONDS and sum(times[1:]) < WARM_SECONDS):
        found, started = None, time.perf_counter()
        found = sweep()
        times.append(time.perf_counter() - started)
    result = {"first": times[0], "warm": np.median(times[1:] or times), "peak": peak_resident_bytes()}
    if name == "embo":
        rate, relevance = np.array(found)[:, :2].T
        return result | {"objective": list((betas * relevance - rate) / (1 + betas))}
    encoders = found
    if name.startswith("ibjax"):
        result |= {key: np.asarray(getattr(found, key)).tolist() for key in _REPORTED}
        encoders = (np.asarray(found[point].encoder) for point in range(len(betas)))
    return result | {"objective": [objective(table, *point) for point in zip(encoders, betas, strict=True)]}


_REPORTED = ("rate", "relevance", "converged", "gap", "steps")

if __name__ == "__main__":
    with np.load(sys.argv[2]) as work:
        print(json.dumps(race(sys.argv[1], work["table"], work["betas"])))
