"""Running `solve_point`: once, or at each of a sweep's points.

Points are dealt, by falling λ, to chains. Each point of a chain starts from the one before it, so that
clusters mostly have only to merge. Chains run side by side: as lanes on an accelerator or a sharded table,
and in threads for compiled code on a CPU, where a `vmap` would make every lane wait for the slowest.
"""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import jax
import numpy as np
from jax import Array, lax

from ibjax.bottleneck.drivers.lanes import gathered, n_copies, solve_lanes
from ibjax.bottleneck.drivers.point import solve_point
from ibjax.bottleneck.drivers.trail import Trail
from ibjax.bottleneck.model.rule import trimmed
from ibjax.bottleneck.model.solution import Solution
from ibjax.bottleneck.model.tradeoff import Tradeoff
from ibjax.bottleneck.solvers.protocol import Options, Outcome
from ibjax.numerics import flow, xp
from ibjax.numerics.checks import is_traced
from ibjax.numerics.devices import is_on_cpu
from ibjax.numerics.safe import epsilon
from ibjax.numerics.status import Status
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
LEAST_PREDICTED = 32
"""Fewer points than this lie too far apart to predict one from the others."""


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
    if lanes is None:
        cells = options.n_clusters * (min(table.shape[0], 2**16) + table.shape[1] * table.shape[2])
        by_turns = is_sharded or is_on_cpu(jax.tree.leaves(table)[0])
        lanes = 1 if by_turns else max(1, min(ACCELERATOR_LANES, ACCELERATOR_CELLS // cells))
    tradeoff = tradeoff if is_traced(tradeoff) else jax.device_get(tradeoff)
    width = min(lanes, n_points) * n_copies(table)
    # One lane has no axis, so it shares its compiled code with `solve`.
    axis, work = (width,) if width > 1 else (), _work(table, options, n_points)
    state, is_trivial = (
        xp.broadcast_to(part, axis + part.shape) for part in (options.state, options.is_trivial)
    )
    options = replace(options, state=state, is_trivial=is_trivial, scouts=None if axis else options.scouts)
    example = jax.tree.map(lambda part: xp.broadcast_to(part[0], axis), tradeoff)
    work = work._replace(needs_jax="lanes") if axis else work
    turn = engine.choose(solve_lanes if axis else solve_point, (table, example, options), work, compiled)
    if turn.is_traced:
        solution, outcome = _traced(turn.shape.program, *turn.take((table, tradeoff, options)), axis)
        return solution._shaped(has_side), outcome
    groups = turn.threads if n_points >= LEAST_TURNS * turn.threads * width and not is_sharded else 1
    table, tradeoff, options = turn.take((table, tradeoff, options))
    return _from_host(turn, table, tradeoff, options, (groups, *axis), report, has_side, keeps_outcomes)


def _work(table: Table, options: Options, n_points: int) -> Work:
    n_rows, n_labels, n_tasks = table.shape
    work = options.solver._usual_work(n_rows, n_labels * n_tasks, options.n_clusters)
    return work._replace(passes=n_points * work.passes, precise=options.in_float64, is_uneven=True)


def _deal(tradeoff: Tradeoff, chains: tuple[int, ...]) -> tuple[Tradeoff, Any]:
    """The points as [turns, *chains], padded with free ones at λ = 0, and the index of each."""
    n_points = len(tradeoff.lam)
    usable = (tradeoff.beta >= 0) & (tradeoff.lam <= 1)
    order = xp.argsort(xp.where(usable, -tradeoff.beta, 1))
    order = xp.concatenate([order, xp.full_like(order, n_points, shape=-n_points % int(np.prod(chains)))])
    order = order.reshape(-1, *chains)
    return Tradeoff(*(xp.resized(part, n_points + 1)[order] for part in tradeoff)), order


def _following(options: Options, solution: Solution, outcome: Outcome) -> Options:
    """The options for the next point of each chain."""
    if not options.solver.continues:
        return options
    is_usable = (solution.status != Status.NON_FINITE.value) & (solution.status != Status.BAD_INPUT.value)
    is_trivial = (
        solution.converged & (solution.n_active == 1) & (solution.gap <= 4 * epsilon(solution.gap.dtype))
    )
    state = xp.where(is_usable[..., None, None, None], outcome.state, options.state)
    scouts = outcome.scouts and flow.select(is_usable, outcome.scouts, options.scouts)
    return replace(options, state=state, is_trivial=is_trivial, scouts=scouts)


def _trail(options: Options, state: Array, n_points: int) -> Trail | None:
    is_close = n_points >= LEAST_PREDICTED and state.ndim == 3
    return Trail.blank(state) if is_close and options.solver.continues else None


def _predicted(options: Options, trail: Trail | None, point: Tradeoff) -> tuple[Options, Trail | None]:
    """With the last point's state moved on to this one."""
    if trail is None:
        return options, trail
    state, trail = trail.onward(trimmed(options.state, options.n_clusters), point.beta)
    return replace(options, state=xp.resized(state, options.n_clusters)), trail


@jax.jit(static_argnames=("solve", "axis"))
def _traced(
    solve: Callable[..., Any], table: Table, tradeoff: Tradeoff, options: Options, axis: tuple[int, ...]
) -> tuple[Solution, Outcome]:
    dealt, order = _deal(tradeoff, axis)

    def turn(chain: tuple[Options, Trail | None], points: Tradeoff) -> tuple[Any, Any]:
        options, trail = _predicted(*chain, points)
        solved = solve(table, points, options)
        return (_following(options, *solved), trail), solved

    solved = gathered(
        table, lax.scan(turn, (options, _trail(options, options.state, len(tradeoff.lam))), dealt)[1]
    )
    place = xp.argsort(order.ravel())[: len(tradeoff.lam)]
    return jax.tree.map(lambda leaf: lax.collapse(leaf, 0, order.ndim)[place], solved)


def _from_host(
    turn: Engine,
    table: Table,
    tradeoff: Tradeoff,
    first: Options,
    chains: tuple[int, ...],
    report: Callable[[int], None],
    has_side: bool,
    keeps_outcomes: bool,
) -> tuple[Solution, Any]:
    """One call for each turn, so that progress shows and Ctrl-C is heard between them."""
    n_points, n_groups = len(tradeoff.lam), chains[0]
    dealt, order = _deal(tradeoff, chains)
    call = turn.for_threads(table, Tradeoff(*(part[0, 0] for part in dealt)), first) if n_groups > 1 else turn
    results: list[Any] = []
    packs = len(chains) == 1 and not keeps_outcomes
    finished, stop, lock = [0] * n_groups, threading.Event(), threading.Lock()

    def room_for(path: Any, leaf: np.ndarray, n_lane_axes: int) -> Any:
        shape, dtype = leaf.shape[n_lane_axes:], engine.dtype_for(leaf, turn.dtype)
        if packs and len(shape) > 1 and n_points * leaf.size >= LEAST_PACKED:
            return Packed.blank(
                n_points + 1, shape, -len(shape) if path[-1].name == "_decoder" else -1, dtype
            )
        return np.empty((n_points + 1, *shape), dtype)

    def run_group(group: int) -> Any:
        options, trail = first, _trail(first, first.state[..., :1], n_points)
        for index, places in enumerate(order[:, group]):
            if stop.is_set() or places.min() == n_points:
                break
            point = Tradeoff(*(part[index, group] for part in dealt))
            with np.errstate(all="ignore"):
                options, trail = _predicted(options, trail, point)
            solved = call(table, point, options)
            solution, outcome = jax.tree.map(np.asarray, gathered(table, solved))
            kept = solution._shaped(has_side), outcome if keeps_outcomes else None
            leaves, layout = jax.tree.flatten(kept)
            with lock:
                if not results:
                    paths = jax.tree.leaves_with_path(kept)
                    results.extend(room_for(path, leaf, places.ndim) for path, leaf in paths)
            with np.errstate(all="ignore"):
                for result, leaf in zip(results, leaves, strict=True):
                    result[places] = leaf
            options = _following(options, solution, outcome)
            turn.count(solution.steps)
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
