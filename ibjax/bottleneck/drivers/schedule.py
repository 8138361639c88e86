"""Running `solve_point`: once, or at each of a sweep's points.

Points are dealt, by falling λ, to chains. Each point of a chain starts from the one before it, so that
clusters mostly have only to merge. Chains run side by side: as lanes on an accelerator or a sharded table,
and in threads for compiled code on a CPU, where a `vmap` would make every lane wait for the slowest.
"""

import math
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
from jax import lax

from ibjax.bottleneck.drivers.chain import Chain, solve_chain
from ibjax.bottleneck.drivers.lanes import gathered, n_copies
from ibjax.bottleneck.drivers.point import solve_point
from ibjax.bottleneck.model.solution import Solution
from ibjax.bottleneck.model.tradeoff import Tradeoff
from ibjax.bottleneck.solvers.protocol import Options, Outcome
from ibjax.numerics import xp
from ibjax.numerics.checks import is_traced
from ibjax.numerics.devices import is_on_cpu
from ibjax.runtime import engine
from ibjax.runtime.engine import Engine, Work
from ibjax.runtime.packed import LEAST_PACKED, Packed
from ibjax.tables.base import Table
from ibjax.tables.sharded import ShardedTable, no_ambient_mesh

ACCELERATOR_LANES = 64
ACCELERATOR_CELLS = 2**22
"""The most entries of all the lanes' encoder blocks and states together."""
LEAST_TURNS = 4
"""A chain shorter than this does not repay its cold start."""
MOST_TURNS, CALL_CELLS = 8, 2**16
"""A compiled call solves several points of a small table: it costs the host as much as one of them."""


@no_ambient_mesh()
def solve_one(
    table: Table,
    has_side: bool,
    tradeoff: Tradeoff,
    options: Options,
    compiled: bool | None,
    n_expected: int = 1,
) -> tuple[Solution, Outcome]:
    """`solve_point`, as JAX arrays. A caller that will ask for more points says about how many."""
    way = engine.choose(solve_point, (table, tradeoff, options), _work(table, options, n_expected), compiled)
    solution, outcome = way(*way.take((table, tradeoff, options)))
    way.count(solution.steps)
    return way.give(solution._shaped(has_side)), way.give(outcome, to_device=False)


def solve_points(
    table: Table,
    has_side: bool,
    tradeoff: Tradeoff,
    options: Options,
    lanes: int | None,
    compiled: bool | None,
    report: Callable[[int], None],
    keeps_outcomes: bool = False,
) -> tuple[Solution, Any]:
    """`solve_point` at each trade-off. Only derivatives need the outcomes, so they are None unless kept."""
    n_points, is_sharded = len(tradeoff.lam), isinstance(table, ShardedTable)
    cells = options.n_clusters * (min(table.shape[0], 2**16) + table.shape[1] * table.shape[2])
    if lanes is None:
        by_turns = is_sharded or is_on_cpu(jax.tree.leaves(table)[0])
        lanes = 1 if by_turns else max(1, min(ACCELERATOR_LANES, ACCELERATOR_CELLS // cells))
    tradeoff = tradeoff if is_traced(tradeoff) else jax.device_get(tradeoff)
    width = min(lanes, n_points) * n_copies(table)
    axis, work = (width,) if width > 1 else (), _work(table, options, n_points)
    work = work._replace(needs_jax="lanes") if axis else work
    stride = 1 if is_sharded else max(1, min(MOST_TURNS, CALL_CELLS // (cells * width)))
    example = jax.tree.map(lambda part: xp.broadcast_to(part[0], (stride, *axis)), tradeoff)
    chain = Chain.begin(options, axis, n_points)
    way = engine.choose(solve_chain, (table, example, chain), work, compiled, keeps_outcomes=keeps_outcomes)
    table, tradeoff, chain = way.take((table, tradeoff, chain))
    if way.is_traced:
        solution, outcome = _traced(way.shape.program, table, tradeoff, chain, axis)
        return solution._shaped(has_side), outcome
    groups = way.threads if n_points >= LEAST_TURNS * way.threads * width and not is_sharded else 1
    packs = not (axis or keeps_outcomes)
    return _from_host(way, table, tradeoff, chain, (stride, groups, *axis), report, has_side, packs)


def _work(table: Table, options: Options, n_points: int) -> Work:
    n_rows, n_labels, n_tasks = table.shape
    work = options.solver._usual_work(n_rows, n_labels * n_tasks, options.n_clusters)
    # An optimiser may close over a value that the caller maps, which only true lanes can follow.
    is_uneven = not work.needs_jax
    return work._replace(passes=n_points * work.passes, precise=options.in_float64, is_uneven=is_uneven)


def _deal(tradeoff: Tradeoff, chains: tuple[int, ...], spare_turns: int = 0) -> tuple[Tradeoff, Any]:
    """The points as [turns, *chains], padded with free ones at λ = 0, and the index of each."""
    n_points, n_chains = len(tradeoff.lam), math.prod(chains)
    usable = (tradeoff.beta >= 0) & (tradeoff.lam <= 1)
    order = xp.argsort(xp.where(usable, -tradeoff.beta, 1))
    padding = xp.full_like(order, n_points, shape=-n_points % n_chains + spare_turns * n_chains)
    order = xp.concatenate([order, padding]).reshape(-1, *chains)
    return Tradeoff(*(xp.resized(part, n_points + 1)[order] for part in tradeoff)), order


@jax.jit(static_argnames=("solve", "axis"))
def _traced(
    solve: Callable[..., Any], table: Table, tradeoff: Tradeoff, chain: Chain, axis: tuple[int, ...]
) -> tuple[Solution, Any]:
    dealt, order = _deal(tradeoff, axis)
    solved = gathered(table, solve(table, dealt, chain)[1])
    place = xp.argsort(order.ravel())[: len(tradeoff.lam)]
    return jax.tree.map(lambda leaf: lax.collapse(leaf, 0, order.ndim)[place], solved)


def _from_host(
    way: Engine,
    table: Table,
    tradeoff: Tradeoff,
    first: Chain,
    batch: tuple[int, ...],
    report: Callable[[int], None],
    has_side: bool,
    packs: bool,
) -> tuple[Solution, Any]:
    """In short calls, so that progress shows and Ctrl-C is heard. `batch` is [turns, threads, lanes]."""
    n_points, (stride, n_groups) = len(tradeoff.lam), batch[:2]
    dealt, order = _deal(tradeoff, batch[1:], spare_turns=stride)
    call: Any = way
    if n_groups > 1:
        call = way.compiled(table, Tradeoff(*(part[:stride, 0] for part in dealt)), first)
    results: list[Any] = []
    finished, stop, lock = [0] * n_groups, threading.Event(), threading.Lock()

    def room_for(path: Any, leaf: np.ndarray) -> Any:
        shape, dtype = leaf.shape[order.ndim - 1 :], engine.dtype_for(leaf, way.dtype)
        if packs and len(shape) > 1 and n_points * math.prod(shape) >= LEAST_PACKED:
            axis = -len(shape) if path[-1].name == "_decoder" else -1
            return Packed.blank(n_points + 1, shape, axis, dtype)
        return np.empty((n_points + 1, *shape), dtype)

    def run_group(group: int) -> Any:
        chain, start = first, 0
        while not stop.is_set() and order[start, group].min() < n_points:
            turns = slice(start, start := start + (1 if way.in_numpy else stride))
            places, points = order[turns, group], Tradeoff(*(part[turns, group] for part in dealt))
            solved = call(table, points, chain if way.in_numpy else chain.at_full_width())
            chain, (solution, outcome) = jax.tree.map(np.asarray, gathered(table, solved))
            kept = solution._shaped(has_side), outcome
            leaves, layout = jax.tree.flatten(kept)
            with lock:
                if not results:
                    results.extend(room_for(*each) for each in jax.tree.leaves_with_path(kept))
            with np.errstate(all="ignore"):
                for result, leaf in zip(results, leaves, strict=True):
                    result[places] = leaf
            way.count(solution.steps)
            finished[group] += int((places < n_points).sum())
            if group == 0:
                report(sum(finished))
        return layout

    pool = ThreadPoolExecutor()
    try:
        others = [pool.submit(run_group, group) for group in range(1, n_groups)]
        layout = run_group(0)
        for other in others:
            other.result()
            report(sum(finished))
    finally:
        stop.set()
        pool.shutdown(wait=False)
    # One at a time, so that a long sweep is never held twice.
    for at in range(len(results)):
        results[at] = jax.block_until_ready(jax.device_put(jax.tree.map(lambda leaf: leaf[:-1], results[at])))
    return jax.tree.unflatten(layout, results)
