"""A sweep of a sharded table. Each copy of the table takes its own share of the points.

All devices run one program for each turn, so that every process makes the same calls in the same order.
Within a turn the copies never communicate, and each stops as soon as its own point has converged.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import numpy as np
from jax import Array, lax
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as Spec

from ibjax.bottleneck.drivers.derivatives import Solved
from ibjax.bottleneck.drivers.lanes import deal
from ibjax.bottleneck.drivers.options import Options, Setup
from ibjax.bottleneck.drivers.solve import solve_point
from ibjax.bottleneck.model.tradeoff import Tradeoff
from ibjax.bottleneck.solvers.protocol import Start
from ibjax.fixed_point.update import Limits
from ibjax.numerics.checks import is_traced, namespace
from ibjax.tables.sharded import LAM, ROWS, ShardedTable


def solve_points_on_mesh(
    table: ShardedTable,
    tradeoff: Tradeoff,
    options: Options,
    lanes: int | None,
    report: Callable[[int], None],
) -> Solved:
    """Like `solve_points`; `lanes` counts the points that run side by side on each copy."""
    n_points, lanes = len(tradeoff.lam), min(lanes or 1, len(tradeoff.lam))
    width = table.mesh.shape[LAM] * lanes
    # Under a caller's jit, even concrete values become tracers.
    if is_traced(table, tradeoff, options.start, options.limits, jax.device_put(0)):
        return _traced(table, tradeoff, options.start, options.limits, options.setup, width)
    turns, place = _deal(jax.device_get(tradeoff), width)
    state, solved = _first_state(options.start, width), []
    state = jax.make_array_from_callback(state.shape, NamedSharding(table.mesh, Spec(LAM)), state.__getitem__)
    for turn, points in enumerate(zip(*turns, strict=True)):
        start = options.start._replace(state=state)
        solution, state = _turn(table, Tradeoff(*points), start, options.limits, options.setup)
        # XLA aborts a CPU device that waits long for another, so the host waits for the slowest copy instead.
        solved.append(jax.device_get(_gathered(jax.block_until_ready(solution), table.mesh)))
        report(min((turn + 1) * width, n_points))
    return jax.device_put(jax.tree.map(lambda *leaves: np.concatenate(leaves)[place], *solved))


def _deal(tradeoff: Tradeoff, width: int) -> tuple[Tradeoff, Any]:
    """The points by falling β as [turns, width], padded with free ones at λ = 0, and where each went."""
    dealt, order = deal(tradeoff, 1, width)
    return Tradeoff(*(part[0] for part in dealt)), order.ravel().argsort()[: len(tradeoff.lam)]


def _first_state(start: Start, width: int) -> Any:
    return namespace(start.state).stack([start.state] * width)


@jax.jit(static_argnames="mesh")
def _gathered(solved: Solved, mesh: Mesh) -> Solved:
    return lax.with_sharding_constraint(solved, NamedSharding(mesh, Spec()))


@jax.jit(static_argnames=("setup", "width"))
def _traced(
    table: ShardedTable, tradeoff: Tradeoff, start: Start, limits: Limits, setup: Setup, width: int
) -> Solved:
    turns, place = _deal(tradeoff, width)

    def turn(state: Array, points: Tradeoff) -> tuple[Array, Solved]:
        return _turn(table, points, start._replace(state=state), limits, setup)[::-1]

    _, solved = lax.scan(turn, _first_state(start, width), turns)
    return jax.tree.map(lambda leaf: lax.collapse(leaf, 0, 2)[place], _gathered(solved, table.mesh))


@jax.jit(static_argnames="setup")
def _turn(
    table: ShardedTable, points: Tradeoff, start: Start, limits: Limits, setup: Setup
) -> tuple[Solved, Array]:
    """`points` and `start.state` have a leading axis over the copies and their lanes."""

    def solve_lanes(table: ShardedTable, points: Tradeoff, states: Array) -> tuple[Solved, Array]:
        def solve_lane(point: Tradeoff, state: Array) -> tuple[Solved, Array]:
            return solve_point(table, point, start._replace(state=state), limits, setup)

        if len(states) > 1:
            return jax.vmap(solve_lane)(points, states)
        return jax.tree.map(lambda leaf: leaf[None], solve_lane(Tradeoff(*(p[0] for p in points)), states[0]))

    def on_copy(points: Tradeoff, states: Array, parts: Any) -> tuple[Solved, Array]:
        return solve_lanes(replace(table, parts=parts, mesh=jax.sharding.get_abstract_mesh()), points, states)

    if table.mesh.shape[LAM] == 1:
        solved = solve_lanes(table, points, start.state)
    else:
        solved = jax.shard_map(
            on_copy,
            mesh=table.mesh,
            in_specs=(Spec(LAM), Spec(LAM), Spec()),
            out_specs=Spec(LAM),
            axis_names={LAM} if table.mesh.shape[ROWS] > 1 else {LAM, ROWS},
            check_vma=False,
        )(points, start.state, table.parts)
    return lax.with_sharding_constraint(solved, NamedSharding(table.mesh, Spec(LAM)))
