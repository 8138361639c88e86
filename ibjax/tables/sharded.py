"""A table whose rows lie on several devices. Each pass ends in one sum over them, of K×U numbers.

Only the passes run under `shard_map`. The loops around them, and their implicit derivatives, see
replicated arrays, so no solver knows about devices.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import wraps
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import AbstractMesh, Mesh, NamedSharding
from jax.sharding import PartitionSpec as Spec

from ibjax.numerics.checks import is_traced
from ibjax.numerics.xp import Function
from ibjax.tables.base import Rows
from ibjax.tables.blocks import BlockRows, are_masses, pad_rows, rescaled
from ibjax.tables.dense import DenseTable
from ibjax.tables.sparse import SparseTable

LAM, ROWS = "lam", "rows"
"""The axes of the mesh. Each index of LAM has a whole copy of the table, split along ROWS."""


def apart_from_ambient_mesh(function: Function, always: bool = False) -> Function:
    """A sharded table has a mesh of its own, which JAX refuses under one that the caller has set.

    A plain call needs none either. Other traced arguments keep theirs, unless it is `always` set aside.
    """

    @wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        mesh = jax.sharding.get_abstract_mesh()
        if mesh.empty or mesh.manual_axes:
            return function(*arguments, **options)
        if not is_traced(jax.device_put(0), arguments, options):
            with jax.set_mesh(None):
                return function(*arguments, **options)
        parts = jax.tree.leaves((arguments, options), is_leaf=lambda node: isinstance(node, ShardedTable))
        is_sharded = always or any(isinstance(part, ShardedTable) for part in parts)
        with jax.sharding.use_abstract_mesh(AbstractMesh((), ()) if is_sharded else mesh):
            return function(*arguments, **options)

    return cast(Function, call)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ShardedRows:
    shards: BlockRows
    """Its blocks are those of the first device, then those of the second, and so on."""
    heights: tuple[int, ...] = field(metadata={"static": True})
    mesh: Mesh | AbstractMesh = field(metadata={"static": True})

    @property
    def n_rows(self) -> int:
        return sum(self.heights)

    def scan(
        self, visit: Callable[..., tuple[Any, Any]], *per_row: Any, scaled: bool = False
    ) -> tuple[Any, Any]:
        def local(rows: BlockRows, *own: Any) -> tuple[Any, Any]:
            total, joined = rows.scan(visit, *own, scaled=scaled)
            if not scaled:
                return lax.psum(total, ROWS), joined
            # `pmax` has no derivative.
            common = lax.all_gather(total[0], ROWS).max(0)
            return (common, lax.psum(rescaled(total[1], total[0], common), ROWS)), joined

        return _on_shards(local, self.mesh, self.shards, *per_row)

    def pad(self, array: Array) -> Array:
        runs = jnp.split(array, np.cumsum(self.heights)[:-1])
        even = jnp.concatenate([pad_rows(run, self.shards.n_rows) for run in runs])
        return _on_shards(lambda rows, own: (None, rows.pad(own)), self.mesh, self.shards, even)[1]

    def unpad(self, array: Array) -> Array:
        """Every device gets all X rows, so that every process can read them."""
        runs, _ = _on_shards(
            lambda own: (lax.all_gather(own[0], ROWS), None), self.mesh, self.by_shard(array)
        )
        return jnp.concatenate([run[:height] for run, height in zip(runs, self.heights, strict=True)])

    def by_shard(self, array: Array) -> Array:
        """A per-row array as [shards, greatest height, ...], in order and still on its devices."""
        return _on_shards(lambda rows, own: (None, rows.unpad(own)[None]), self.mesh, self.shards, array)[1]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ShardedTable:
    parts: DenseTable | SparseTable
    """Runs of rows, padded to one size. Its arrays have a leading axis over them, split along ROWS."""
    heights: tuple[int, ...] = field(metadata={"static": True})
    """The rows in each part, without the padding."""
    mesh: Mesh | AbstractMesh = field(metadata={"static": True})

    @property
    def shape(self) -> tuple[int, int, int]:
        _, n_labels, n_tasks = self.parts.shape
        return sum(self.heights), n_labels, n_tasks

    @property
    def dtype(self) -> np.dtype:
        return self.parts.dtype

    def is_valid(self) -> Array:
        return are_masses(self.parts.cells)

    def rows(self) -> Rows:
        if len(self.heights) == 1:
            return _only(self.parts).rows()
        valid, heights = self.is_valid(), np.array(self.heights, np.int32)

        def local(parts: Any, height: Array, first: Array) -> tuple[None, BlockRows]:
            rows = _only(parts).raw_rows(valid)
            rows = rows.normalised(lax.psum(rows.blocks.mass.sum(), ROWS))
            index = jnp.where(rows.blocks.index < height[0], rows.blocks.index + first[0], self.shape[0])
            return None, replace(rows, blocks=rows.blocks._replace(index=index))

        _, shards = _on_shards(
            local, self.mesh, self.parts, heights, heights.cumsum(dtype=np.int32) - heights
        )
        return ShardedRows(shards, self.heights, self.mesh)

    @apart_from_ambient_mesh
    def dense(self) -> Array:
        return _joined(self)


def gathered(table: Any, results: Any) -> Any:
    """The results of all the copies of a sharded table, on every device."""
    # XLA aborts a CPU device that waits long for another, so the host waits for the slowest copy instead.
    return (
        _replicated(jax.block_until_ready(results), table.mesh)
        if isinstance(table, ShardedTable)
        else results
    )


@jax.jit(static_argnames="mesh")
def _replicated(results: Any, mesh: Mesh) -> Any:
    return lax.with_sharding_constraint(results, NamedSharding(mesh, Spec()))


@jax.jit
def _joined(table: ShardedTable) -> Array:
    runs = jax.vmap(lambda part: part.dense())(table.parts)
    whole = jnp.concatenate([run[:height] for run, height in zip(runs, table.heights, strict=True)])
    return _replicated(whole, table.mesh)


def _only(parts: Any) -> Any:
    return jax.tree.map(lambda leaf: leaf[0], parts)


def _on_shards(
    function: Callable[..., tuple[Any, Any]], mesh: Mesh | AbstractMesh, *split: Any
) -> tuple[Any, Any]:
    """`function` of each device's share of `split`. It returns what all share, and what is its own."""
    if not mesh.manual_axes:
        return jax.shard_map(
            function, mesh=mesh, in_specs=Spec(ROWS), out_specs=(Spec(), Spec(ROWS)), check_vma=False
        )(*split)
    # Inside a sweep's `shard_map` over LAM, a second one cannot close over the solver's arrays. The compiler
    # splits a `vmap` over the shards in the same way.
    stacked = jax.tree.map(
        lambda leaf: leaf.reshape(mesh.shape[ROWS], len(leaf) // mesh.shape[ROWS], *leaf.shape[1:]), split
    )
    shared, own = jax.vmap(function, axis_name=ROWS, out_axes=(None, 0))(*stacked)
    return shared, jax.tree.map(lambda leaf: lax.collapse(leaf, 0, 2), own)
