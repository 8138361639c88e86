"""Scheduling a sweep's points.

Points are dealt, by falling λ, to chains. Each point of a chain starts from the one before it, so that
clusters mostly have only to merge. Chains run side by side: as the lanes of a `vmap` on an accelerator,
and in threads on a CPU, where a `vmap` would make every lane wait for the slowest.
"""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ibjax.bottleneck.drivers.derivatives import Solved
from ibjax.bottleneck.drivers.options import Options, Setup
from ibjax.bottleneck.drivers.solve import solve_point
from ibjax.bottleneck.model.tradeoff import Tradeoff
from ibjax.bottleneck.solvers.protocol import Start
from ibjax.fixed_point.update import Limits
from ibjax.numerics.checks import is_traced, namespace
from ibjax.numerics.safe import epsilon
from ibjax.tables.base import Table

CPU_THREADS = 2
"""Fixed, so that the numbers do not depend on the machine. XLA spreads a large step over the other cores."""
ACCELERATOR_LANES = 64
ACCELERATOR_CELLS = 2**27


def solve_points(
    table: Table, tradeoff: Tradeoff, options: Options, lanes: int | None, report: Callable[[int], None]
) -> Solved:
    n_points, n_clusters = len(tradeoff.lam), options.start.state.shape[-1]
    on_cpu = jax.default_backend() == "cpu"
    if lanes is None:
        cells = n_clusters * (min(table.shape[0], 2**16) + table.shape[1] * table.shape[2]) * 32
        lanes = 1 if on_cpu else max(1, min(ACCELERATOR_LANES, ACCELERATOR_CELLS // cells))
    lanes = min(lanes, n_points)
    groups = CPU_THREADS if on_cpu and n_points >= 4 * CPU_THREADS * lanes else 1
    # Under a caller's jit, even a call on concrete values returns a tracer.
    if is_traced(table, tradeoff, options.start, options.limits, jax.device_put(0)):
        return _traced(table, tradeoff, options.start, options.limits, options.setup, groups, lanes)
    return _from_host(table, jax.tree.map(np.asarray, tradeoff), options, groups, lanes, report)


def deal(tradeoff: Tradeoff, groups: int, lanes: int) -> tuple[Tradeoff, Any]:
    """The points as [groups, turns, lanes], padded with free ones at λ = 0, and the index of each."""
    xp, n_points = namespace(tradeoff), len(tradeoff.lam)
    usable = (tradeoff.beta >= 0) & (tradeoff.lam <= 1)
    order = xp.argsort(xp.where(usable, -tradeoff.beta, 1), stable=True)
    order = xp.concatenate([order, xp.full(-n_points % (groups * lanes), n_points, order.dtype)])
    order = order.reshape(-1, groups, lanes).swapaxes(0, 1)
    return Tradeoff(*(xp.pad(part, (0, 1))[order] for part in tradeoff)), order


@jax.jit(static_argnames="setup")
def _solve_lanes(
    table: Table, tradeoff: Tradeoff, start: Start, limits: Limits, setup: Setup
) -> tuple[Solved, Array]:
    """One point for each lane; `tradeoff` and what a chain carries in `start` have the lanes' axis."""
    axes = Start(None, 0, None, None, 0)  # type: ignore[arg-type]
    return jax.vmap(lambda point, start: solve_point(table, point, start, limits, setup), (0, axes))(
        tradeoff, start
    )


def _turn(
    table: Table, tradeoff: Tradeoff, start: Start, limits: Limits, setup: Setup
) -> tuple[Solved, Array]:
    """One lane has no axis, so it shares its compiled code with `solve`."""
    if len(tradeoff.lam) == 1:
        return solve_point(table, Tradeoff(*(part[0] for part in tradeoff)), start, limits, setup)
    return _solve_lanes(table, tradeoff, start, limits, setup)


def _first_start(start: Start, lanes: int) -> Start:
    if lanes == 1:
        return start
    states = namespace(start.state).stack([start.state] * lanes)
    return start._replace(state=states, is_trivial=np.zeros(lanes, bool))  # type: ignore[arg-type]


def _next_start(start: Start, solved: Solved, state: Array, setup: Setup) -> Start:
    found = solved.solution
    trivial = found.converged & (found.n_active == 1) & (found.gap <= 4 * epsilon(found.gap.dtype))
    return start._replace(state=state, is_trivial=trivial & setup.solver.continues)


@jax.jit(static_argnames=("setup", "groups", "lanes"))
def _traced(
    table: Table, tradeoff: Tradeoff, start: Start, limits: Limits, setup: Setup, groups: int, lanes: int
) -> Solved:
    dealt, order = deal(tradeoff, groups, lanes)

    def turn(start: Start, points: Tradeoff) -> tuple[Start, Solved]:
        solved, state = _turn(table, points, start, limits, setup)
        return _next_start(start, solved, state, setup), solved

    solved = lax.map(lambda chain: lax.scan(turn, _first_start(start, lanes), chain)[1], dealt)
    place = jnp.argsort(order.ravel())[: len(tradeoff.lam)]
    return jax.tree.map(lambda leaf: leaf.reshape(order.size, *leaf.shape[2 + (lanes > 1) :])[place], solved)


def _from_host(
    table: Table, tradeoff: Tradeoff, options: Options, groups: int, lanes: int, report: Callable[[int], None]
) -> Solved:
    """One compiled call for each turn, so that progress shows and Ctrl-C is heard between them."""
    n_points = len(tradeoff.lam)
    dealt, order = deal(tradeoff, groups, lanes)
    first, limits = jax.device_put((_first_start(options.start, lanes), options.limits))
    # Compiled here, the threads share one program and need none of the caller's thread-local JAX settings.
    function = solve_point if lanes == 1 else _solve_lanes
    points = Tradeoff(*(part[..., 0] if lanes == 1 else part for part in dealt))
    program = function.lower(
        table, Tradeoff(*(part[0, 0] for part in points)), first, limits, options.setup
    ).compile()

    def kept(solved: Any) -> Any:
        return solved if options.wants_states else solved._replace(found=None)

    shapes, layout = jax.tree.flatten(kept(program.out_info[0]))
    results = [np.empty((n_points + 1, *shape.shape[lanes > 1 :]), shape.dtype) for shape in shapes]
    finished, stop = [0] * groups, threading.Event()
    x64 = jax.config.values["jax_enable_x64"]

    def run_group(group: int) -> None:
        start = first
        with jax.enable_x64(x64):
            for turn, places in enumerate(order[group]):
                if stop.is_set() or places.min() == n_points:
                    return
                point = Tradeoff(*(part[group, turn] for part in points))
                solved, state = program(table, point, start, limits)
                solved = jax.tree.map(np.asarray, kept(solved))
                for result, leaf in zip(results, jax.tree.leaves(solved), strict=True):
                    result[places] = leaf
                start = _next_start(start, solved, state, options.setup)
                finished[group] += int((places < n_points).sum())

    pool = ThreadPoolExecutor(groups)
    try:
        running = [pool.submit(run_group, group) for group in range(groups)]
        while wait(running, timeout=0.1).not_done:
            report(sum(finished))
        for future in running:
            future.result()
    finally:
        stop.set()
        pool.shutdown(wait=False)
    report(n_points)
    # One at a time, so that a long sweep is never held twice.
    for index in range(len(results)):
        results[index] = jax.block_until_ready(jax.device_put(results[index][:n_points]))
    return jax.tree.unflatten(layout, results)
