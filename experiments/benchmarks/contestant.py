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

WARMING_SECONDS, WARMING_CALLS = 40.0, 30
"""ibjax is warm when it has solved a shape for this long, and this often. The peers are warm at once."""
REPEATS = 3
EMBO_ALPHAS = {"embo": 1, "embo, hard": 0}
LEAST_GAINS = {"NumPy": numpy_loop.LEAST_GAIN} | {
    f"NumPy to 1e-{power}": 10.0**-power for power in range(10, 17)
}


def figures(table: np.ndarray, encoder: np.ndarray) -> tuple[float, float]:
    """The one outside measure of rate and relevance, for an encoder [X, U] on a table [X, Y, Z]."""

    def information(joint: np.ndarray) -> float:
        """Between the first and the last axis, given the middle one."""
        margins = (joint.sum(0), joint.sum(2), joint, joint.sum((0, 2)))
        first, second, both, given = (-(p[p > 0] * np.log2(p[p > 0])).sum() for p in margins)
        return first + second - both - given

    return information(table.sum(1)[..., None] * encoder[:, None]), information(
        np.tensordot(table, encoder, (0, 0))
    )


def sweeper(name: str, table: np.ndarray, betas: np.ndarray) -> Callable[[], Any]:
    """A call that gives the encoders; for embo, which returns none, rate and relevance."""
    if name in LEAST_GAINS:
        return lambda: numpy_loop.anneal(table, betas, LEAST_GAINS[name])
    if name in EMBO_ALPHAS:
        from embo import InformationBottleneck

        table, alpha = table[..., 0], EMBO_ALPHAS[name]
        p_x, p_y = table.sum(1), table.sum(0)
        np.random.seed(0)
        # It has bits inside its exponential, so it needs β·ln 2. Restarts and iterations are its defaults.
        return lambda: [
            InformationBottleneck.beta_iter(
                alpha, beta * math.log(2), p_x, p_y, table.T / p_x, len(p_x), 3, 100
            )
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


def first_call(name: str, table: np.ndarray, betas: np.ndarray) -> dict[str, Any]:
    (seconds,), found = timed(sweeper(name, table, betas), 0, 1)
    result: dict[str, Any] = {"first": seconds, "peak": peak_resident_bytes()}
    if name == "ibjax":
        result |= {
            key: np.asarray(getattr(found, key)).tolist() for key in ("beta", "converged", "gap", "steps")
        }
        betas = np.asarray(found.beta)[np.isfinite(found.beta)]
        found = (np.asarray(point.encoder) for point in found[: len(betas)])
    rate, relevance = np.array([own[:2] if name in EMBO_ALPHAS else figures(table, own) for own in found]).T
    objective = (betas * relevance - rate) / (1 + betas)
    return result | {"rate": list(rate), "relevance": list(relevance), "objective": list(objective)}


def warm_calls(name: str, tables: np.ndarray, betas: np.ndarray) -> list[float]:
    """The best time for each table."""
    if name == "ibjax":
        timed(sweeper(name, tables[0], betas), WARMING_SECONDS, WARMING_CALLS)
    return [min(timed(sweeper(name, table, betas), 0, REPEATS)[0]) for table in tables]


if __name__ == "__main__":
    with np.load(sys.argv[2]) as work:
        measure = first_call if work["tables"].ndim == 3 else warm_calls
        print(json.dumps(measure(sys.argv[1], work["tables"], work["betas"])))
