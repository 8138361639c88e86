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

WARMING_SECONDS = 30.0
"""ibjax is warm when it has solved a shape for this long. The peers are warm at once."""
TIMED_SECONDS, LEAST_TIMED = 5.0, 3
"""A warm sweep is repeated for this long and so many times, and the median counts."""


def objective(table: np.ndarray, encoder: np.ndarray, beta: float) -> float:
    """The one outside score of an encoder [X, U] on a table [X, Y, Z], in bits."""

    def information(joint: np.ndarray) -> float:
        """Between the first and the last axis, given the middle one."""
        margins = (joint.sum(0), joint.sum(2), joint, joint.sum((0, 2)))
        first, second, both, given = (-(p[p > 0] * np.log2(p[p > 0])).sum() for p in margins)
        return first + second - both - given

    relevance = information(np.tensordot(table, encoder, (0, 0)))
    return (beta * relevance - information(table.sum(1)[..., None] * encoder[:, None])) / (1 + beta)


def sweeper(name: str, table: np.ndarray, betas: np.ndarray) -> Callable[[], Any]:
    """A call that gives the encoders; for embo, which returns none, rate and relevance."""
    if name == "NumPy":
        return lambda: numpy_loop.anneal(table, betas)
    if name == "embo":
        from embo import InformationBottleneck

        table = table[..., 0]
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
    return lambda: jax.block_until_ready(ibjax.sweep(table, beta=betas if len(betas) else None))


def timed(work: Callable[[], Any], seconds: float, least: int) -> tuple[list[float], Any]:
    """The times of at least so many calls, over at least so many seconds; and the last result."""
    times: list[float] = []
    found = None
    while len(times) < least or sum(times) < seconds:
        found, started = None, time.perf_counter()
        found = work()
        times.append(time.perf_counter() - started)
    return times, found


def race(name: str, table: np.ndarray, betas: np.ndarray, repeats: bool) -> dict[str, Any]:
    sweep = sweeper(name, table, betas)
    (first,), found = timed(sweep, 0, 1)
    result: dict[str, Any] = {"first": first, "peak": peak_resident_bytes()}
    if repeats:
        timed(sweep, WARMING_SECONDS - first if name == "ibjax" else 0, 0)
        result["warm"] = np.median(timed(sweep, TIMED_SECONDS, LEAST_TIMED)[0])
    if name == "embo":
        rate, relevance = np.array(found)[:, :2].T
        return result | {"objective": list((betas * relevance - rate) / (1 + betas))}
    encoders = found
    if name == "ibjax":
        result |= {key: np.asarray(getattr(found, key)).tolist() for key in _REPORTED}
        betas = np.asarray(found.beta)[np.isfinite(found.beta)]
        encoders = (np.asarray(found[point].encoder) for point in range(len(betas)))
    return result | {"objective": [objective(table, *point) for point in zip(encoders, betas, strict=True)]}


_REPORTED = ("beta", "rate", "relevance", "converged", "gap", "steps")

if __name__ == "__main__":
    with np.load(sys.argv[2]) as work:
        print(json.dumps(race(sys.argv[1], work["table"], work["betas"], bool(work["repeats"]))))
