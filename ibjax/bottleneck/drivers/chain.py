"""A chain of points, each from the one before it. Chains may run side by side, as the lanes of a `vmap`."""

from dataclasses import replace
from typing import Any

import jax
from jax import lax
from jax.sharding import NamedSharding
from jax.sharding import PartitionSpec as Spec

from ibjax.bottleneck.drivers.point import solve_point
from ibjax.bottleneck.model.rule import trimmed
from ibjax.bottleneck.model.solution import Solution
from ibjax.bottleneck.model.tradeoff import Tradeoff
from ibjax.bottleneck.solvers.continuation import WarmStart
from ibjax.bottleneck.solvers.protocol import Options, Outcome
from ibjax.numerics import flow, xp
from ibjax.numerics.safe import epsilon
from ibjax.numerics.status import Status
from ibjax.tables.base import Table
from ibjax.tables.sharded import LAM, ROWS, ShardedTable


def solve_chain(
    table: Table, points: Tradeoff, options: Options, warm: WarmStart | None, keeps_outcomes: bool
) -> tuple[WarmStart | None, tuple[Solution, Outcome | None]]:
    """`points` are [turns] or [turns, lanes], and so are the results."""

    def link(table: Table, point: Tradeoff, warm: WarmStart | None) -> tuple[WarmStart | None, Any]:
        if warm and warm.predictor:
            state, predictor = warm.predictor.onward(trimmed(warm.state, options.n_clusters), point.beta)
            warm = warm._replace(state=xp.resized(state, options.n_clusters), predictor=predictor)
        solution, outcome = solve_point(table, point, options, warm)
        return warm and _following(warm, solution, outcome), (solution, outcome if keeps_outcomes else None)

    def turn(warm: WarmStart | None, point: Tradeoff) -> tuple[WarmStart | None, Any]:
        return _in_lanes(link, table, point, warm) if point.lam.ndim else link(table, point, warm)

    return flow.scan(turn, warm, points)


def _following(warm: WarmStart, solution: Solution, outcome: Outcome) -> WarmStart:
    is_usable = (solution.status != Status.NON_FINITE.value) & (solution.status != Status.BAD_INPUT.value)
    is_closed = solution.converged & (solution.gap <= 4 * epsilon(solution.gap.dtype))
    onward = WarmStart(
        outcome.state, is_closed & (solution.n_active == 1), warm.predictor, outcome.candidates
    )
    return flow.select(is_usable, onward, warm)


def n_copies(table: Table) -> int:
    return table.mesh.shape[LAM] if isinstance(table, ShardedTable) else 1


def _in_lanes(link: Any, table: Table, *lanes: Any) -> Any:
    """The copies of a sharded table never communicate, and each stops once its own lanes have converged."""

    def on_copy(table: Table, lanes: Any) -> Any:
        if len(lanes[0].lam) > 1:
            return jax.vmap(lambda lane: link(table, *lane))(lanes)
        return jax.tree.map(lambda leaf: leaf[None], link(table, *jax.tree.map(lambda leaf: leaf[0], lanes)))

    if not isinstance(table, ShardedTable) or n_copies(table) == 1:
        return on_copy(table, lanes)
    solved = jax.shard_map(
        lambda lanes, parts: on_copy(
            replace(table, parts=parts, mesh=jax.sharding.get_abstract_mesh()), lanes
        ),
        mesh=table.mesh,
        in_specs=(Spec(LAM), Spec()),
        out_specs=Spec(LAM),
        axis_names={LAM} if table.mesh.shape[ROWS] > 1 else {LAM, ROWS},
        check_vma=False,
    )(lanes, table.parts)
    return lax.with_sharding_constraint(solved, NamedSharding(table.mesh, Spec(LAM)))
