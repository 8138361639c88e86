"""Running `solve_point`: once, or at each of a sweep's points.

Points are dealt, by falling λ, to chains. Each point of a chain starts from the one before it, so that
clusters mostly have only to merge. Chains run side by side: as lanes on an accelerator or a sharded table,
and in threads on a CPU, where a `vmap` would make every lane wait for the slowest.
"""

import math
import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import numpy as np
from jax import lax

from ibjax.bottleneck.drivers.chain import n_copies, solve_chain
from ibjax.bottleneck.drivers.point import SHORT_TABLE, describe_point, find_point, solve_point
from ibjax.bottleneck.model.problem import Problem
from ibjax.bottleneck.model.solution import Solution
from ibjax.bottleneck.model.tradeoff import Tradeoff
from ibjax.bottleneck.solvers.continuation import WarmStart
from ibjax.bottleneck.solvers.protocol import Options, Outcome
from ibjax.numerics import xp
from ibjax.numerics.checks import is_traced, without_derivatives
from ibjax.runtime import engine, packed
from ibjax.runtime.engine import Engine, Work
from ibjax.runtime.threads import side_by_side
from ibjax.tables.base import Table
from ibjax.tables.sharded import ShardedTable, apart_from_ambient_mesh, gathered

ACCELERATOR_LANES, ACCELERATOR_CELLS = 64, 2**22
"""The most lanes, and the most entries of their encoder blocks and states together. Not yet tuned on one."""
LEAST_TURNS = 4
"""A chain shorter than this does not repay its cold start."""
MOST_TURNS, CALL_CELLS = 8, 2**16
"""A compiled call solves several points of a small table: it costs the host as much as one of them."""


@apart_from_ambient_mesh
def solve_one(
    problem: Problem,
    tradeoff: Tradeoff,
    compiled: bool | None,
    options: Options,
    warm: WarmStart | None = None,
) -> tuple[Solution, Outcome]:
    """`solve_point`, as JAX arrays with no derivatives."""
    given = without_derivatives(problem.table), without_derivatives(tradeoff), options
    arguments, work = (*given, warm), _work(problem.table, options)
    way = engine.choose(solve_point, arguments, work, compiled)
    if way.is_traced and problem.shape[0] <= SHORT_TABLE:
        # Only the loops take turns under `vmap`, so that XLA can share the rest with a derivative. For a
        # taller table, all the lanes' encoders at once could take far more memory than the results.
        way = engine.choose(find_point, arguments, work, compiled)
        found = way(*way.take(arguments))
        solution, outcome = engine.run(describe_point, *given, found, work=engine.Work(work.cells))
        return solution._shaped(problem.has_side), outcome
    solution, outcome = way(*way.take(arguments))
    way.count(solution.steps)
    return way.give(solution._shaped(problem.has_side)), way.give(outcome, to_device=False)


def solve_points(
    problem: Problem,
    tradeoff: Tradeoff,
    options: Options,
    lanes: int | None,
    compiled: bool | None,
    report: Callable[[int], None],
    keeps_outcomes: bool,
) -> tuple[Solution, Any]:
    """`solve_point` at each trade-off. Only derivatives need the outcomes, so they are None unless kept."""
    table, tradeoff = without_derivatives(problem.table), without_derivatives(tradeoff)
    tradeoff = tradeoff if is_traced(tradeoff) else jax.device_get(tradeoff)
    n_points, (n_rows, *columns), is_sharded = len(tradeoff.lam), table.shape, isinstance(table, ShardedTable)
    cells = options.n_clusters * (min(n_rows, 2**16) + math.prod(columns))

    is_traced_call = engine.under_transformation(table, tradeoff, options)

    def planned(lanes: int) -> tuple[Engine, Any, tuple[int, ...]]:
        """The engine, the first warm start, and the shape of one call's points."""
        # Rounded up, so that sweeps of nearby lengths share a program.
        width = min(lanes, 2 ** (n_points - 1).bit_length()) * n_copies(table)
        axis, work = (width,) if width > 1 else (), _work(table, options)
        call = (1 if is_sharded else max(1, min(MOST_TURNS, CALL_CELLS // (cells * width))), *axis)
        state = np.zeros((*columns, options.n_clusters), table.dtype)
        warm = options.solver._warm_start(n_rows, state, 0 if axis else n_points)  # type: ignore[arg-type]
        warm = jax.tree.map(lambda leaf: np.broadcast_to(leaf, axis + leaf.shape), warm)
        example = table, Tradeoff(*np.zeros((3, *call), table.dtype)), options, warm
        work, static = work._replace(needs_jax="lanes") if axis else work, {"keeps_outcomes": keeps_outcomes}
        if is_traced_call:
            return (
                engine.choose(_solve_all, (table, tradeoff, options), work, compiled, axis=axis, **static),
                warm,
                call,
            )
        return engine.choose(solve_chain, example, work, compiled, **static), warm, call

    way, warm, call = planned(lanes or 1)
    if not (lanes or is_sharded or way.in_numpy or way.platform == "cpu"):
        way, warm, call = planned(max(1, min(ACCELERATOR_LANES, ACCELERATOR_CELLS // cells)))
    table, tradeoff, options, warm = way.take((table, tradeoff, options, warm))
    if way.is_traced:
        solution, outcome = way(table, tradeoff, options, _at_full_width(warm))
        return solution._shaped(problem.has_side), outcome

    def solve_call(way: Engine, points: Tradeoff, warm: Any) -> Any:
        solved = way(table, points, options, warm if way.in_numpy else _at_full_width(warm))
        warm, (solution, outcome) = jax.tree.map(np.asarray, gathered(table, solved))
        way.count(solution.steps)
        kept = way.give((solution._shaped(problem.has_side), outcome), to_device=False)
        kept = jax.tree.map(lambda leaf: leaf.reshape(points.lam.size, *leaf.shape[points.lam.ndim :]), kept)
        return warm, kept if keeps_outcomes else (_packed(kept[0], n_points), None)

    is_long = n_points >= LEAST_TURNS * way.threads * math.prod(call[1:])
    with way.for_threads(way.threads if is_long and not is_sharded else 1) as ways:
        places, parts = _from_host(solve_call, ways, tradeoff, warm, call, report)
    return packed.joined(parts, np.argsort(places, kind="stable")[:n_points], way.device)


def _work(table: Table, options: Options) -> Work:
    n_rows, n_labels, n_tasks = table.shape
    work = options.solver._work(n_rows, n_labels * n_tasks, options.n_clusters)
    # An optimiser may close over a value that the caller maps, which only true lanes can follow.
    return work._replace(precise=options.in_float64, is_uneven=not work.needs_jax)


def _at_full_width(warm: WarmStart | None) -> WarmStart | None:
    """As compiled code takes it. NumPy predicts only the live clusters."""
    if warm and warm.predictor:
        return warm._replace(predictor=warm.predictor.resized(warm.state.shape[-1]))
    return warm


def _packed(points: Solution, n_points: int) -> Solution:
    encoder = jax.tree.map(lambda leaf: packed.pack(leaf, -1, n_points), points._encoder)
    return replace(points, _encoder=encoder, _decoder=packed.pack(points._decoder, 1, n_points))


def _deal(tradeoff: Tradeoff, chains: tuple[int, ...], spare_turns: int = 0) -> tuple[Tradeoff, Any]:
    """The points as [turns, *chains], padded with free ones at λ = 0, and the index of each."""
    n_points, n_chains = len(tradeoff.lam), math.prod(chains)
    usable = (tradeoff.beta >= 0) & (tradeoff.lam <= 1)
    order = xp.argsort(xp.where(usable, -tradeoff.beta, 1))
    padding = xp.full_like(order, n_points, shape=-n_points % n_chains + spare_turns * n_chains)
    order = xp.concatenate([order, padding]).reshape(-1, *chains)
    return Tradeoff(*(xp.resized(part, n_points + 1)[order] for part in tradeoff)), order


def _solve_all(
    table: Table, tradeoff: Tradeoff, options: Options, warm: Any, axis: tuple[int, ...], keeps_outcomes: bool
) -> tuple[Solution, Any]:
    """A whole sweep as one program."""
    dealt, order = _deal(tradeoff, axis)
    solved = gathered(table, solve_chain(table, dealt, options, warm, keeps_outcomes)[1])
    place = xp.argsort(order.ravel())[: len(tradeoff.lam)]
    return jax.tree.map(lambda leaf: lax.collapse(leaf, 0, order.ndim)[place], solved)


def _from_host(
    solve: Callable[[Engine, Tradeoff, Any], Any],
    ways: list[Engine],
    tradeoff: Tradeoff,
    first: WarmStart | None,
    call: tuple[int, ...],
    report: Callable[[int], None],
) -> tuple[np.ndarray, list[Any]]:
    """In short calls, so that progress shows and Ctrl-C is heard. Each of the `ways` gets a thread.

    A compiled `call` is [turns] or [turns, lanes]. Returns the index of each point, and the calls' results.
    """
    n_points, (dealt, order) = len(tradeoff.lam), _deal(tradeoff, (len(ways), *call[1:]), MOST_TURNS)
    calls: list[tuple[np.ndarray, Any]] = []
    finished = [0] * len(ways)

    def run_thread(thread: int, stop: threading.Event) -> None:
        way, warm, start = ways[thread], first, 0
        while not stop.is_set() and order[start, thread].min() < n_points:
            turns = slice(start, start := start + (1 if way.in_numpy else call[0]))
            warm, results = solve(way, Tradeoff(*(part[turns, thread] for part in dealt)), warm)
            calls.append((order[turns, thread].ravel(), results))
            finished[thread] += int((order[turns, thread] < n_points).sum())
            if thread == 0:
                report(sum(finished))

    side_by_side(run_thread, len(ways))
    if len(ways) > 1:
        report(n_points)
    return np.concatenate([places for places, _ in calls]), [results for _, results in calls]
