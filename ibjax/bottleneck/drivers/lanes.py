"""Several points side by side: as the lanes of a `vmap`, and on the copies of a sharded table."""

from dataclasses import replace
from typing import Any

import jax
from jax import lax
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as Spec

from ibjax.bottleneck.drivers.point import solve_point
from ibjax.bottleneck.model.solution import Solution
from ibjax.bottleneck.model.tradeoff import Tradeoff
from ibjax.bottleneck.solvers.protocol import Options, Outcome
from ibjax.tables.base import Table
from ibjax.tables.sharded import LAM, ROWS, ShardedTable


def n_copies(table: Table) -> int:
    return table.mesh.shape[LAM] if isinstance(table, ShardedTable) else 1


def solve_lanes(table: Table, points: Tradeoff, options: Options) -> tuple[Solution, Outcome]:
    """`solve_point`, where `points`, `options.state` and `options.is_trivial` have a leading axis.

    The copies of a table never communicate, and each stops as soon as its own points have converged.
    """

    def on_copy(table: Table, lanes: Any) -> tuple[Solution, Outcome]:
        def solve_lane(lane: Any) -> tuple[Solution, Outcome]:
            point, state, is_trivial = lane
            return solve_point(table, point, replace(options, state=state, is_trivial=is_trivial))

        if len(lanes[1]) > 1:
            return jax.vmap(solve_lane)(lanes)
        return jax.tree.map(lambda leaf: leaf[None], solve_lane(jax.tree.map(lambda leaf: leaf[0], lanes)))

    lanes = points, options.state, options.is_trivial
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


def gathered(table: Table, solved: Any) -> Any:
    """The results of all copies, on every device."""
    # XLA aborts a CPU device that waits long for another, so the host waits for the slowest copy instead.
    return (
        _replicated(jax.block_until_ready(solved), table.mesh) if isinstance(table, ShardedTable) else solved
    )


@jax.jit(static_argnames="mesh")
def _replicated(solved: Any, mesh: Mesh) -> Any:
    return lax.with_sharding_constraint(solved, NamedSharding(mesh, Spec()))
