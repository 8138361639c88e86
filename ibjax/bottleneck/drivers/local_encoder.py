"""Reading an encoder where its rows are, for tables too tall for one machine."""

from typing import Any

import jax
import numpy as np
from jax import Array

from ibjax.bottleneck.model.encoder import EncoderWeights, LazyEncoder
from ibjax.bottleneck.model.problem import Problem
from ibjax.bottleneck.model.solution import Solution
from ibjax.runtime import forks
from ibjax.tables import kernel
from ibjax.tables.sharded import ShardedTable


def local_encoder(problem: Problem, solution: Solution) -> np.ndarray:
    """The rows of `solution.encoder` that this process holds of a sharded problem: [its rows, U].

    After `Problem.from_process_rows` they are the rows that it gave. Every process must make the call.

    >>> import ibjax
    >>> problem = ibjax.Problem.from_joint([[45, 5], [5, 45]])
    >>> local_encoder(problem, ibjax.solve(problem, beta=5)).shape
    (2, 2)
    """
    if solution.lam.ndim:
        raise ValueError("local_encoder takes one solution; pick a point of the sweep, as in curve[0]")
    table, stored, n_rows = problem.table, solution._encoder, solution._n_rows
    if n_rows != table.shape[0]:
        raise ValueError(f"the solution is of another problem: it has {n_rows} rows, not {table.shape[0]}")
    if not isinstance(table, ShardedTable) or len(table.heights) == 1:
        return np.asarray(solution.encoder)
    if isinstance(stored, LazyEncoder):
        forks.require_compiler("a sharded problem")
        shards = _by_shard(table, stored.own).addressable_shards
        runs = {shard.index[0].start: np.asarray(shard.data)[0] for shard in shards}
    else:
        own = {shard.index[0].start for shard in table.parts.cells.addressable_shards}
        every = np.split(np.asarray(stored), np.cumsum(table.heights))
        runs = {shard: every[shard] for shard in own}
    return np.concatenate([runs[shard][: table.heights[shard]] for shard in sorted(runs)])


@jax.jit
def _by_shard(table: ShardedTable, weights: EncoderWeights) -> Array:
    rows: Any = table.rows()
    return rows.by_shard(kernel.per_row(rows, weights.encode))
