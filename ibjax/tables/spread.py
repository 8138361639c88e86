"""Putting a table's rows on devices: from the whole table, or from the rows that each process holds."""

import json
import math
import zlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from ibjax.labelled.frames import count_table
from ibjax.numerics.checks import as_count, float_dtype, is_traced, namespace
from ibjax.tables.base import Table
from ibjax.tables.build import cells_of, distinct_cells, is_sparse
from ibjax.tables.dense import DenseTable
from ibjax.tables.sharded import LAM, ROWS, ShardedTable, apart_from_ambient_mesh
from ibjax.tables.sparse import SparseTable, lay_out

Runs = dict[int, tuple[int, int]]
"""For each shard that this process prepares: its first row in the table at hand, and one past its last."""


class _AtHand(NamedTuple):
    """The table at hand: dense cells [X, Y, Z], or stored cells with their rows and columns."""

    cells: Any
    places: tuple[Any, Any] | None
    shape: tuple[int, int, int]


@partial(apart_from_ambient_mesh, always=True)
def shard_table(table: Table, devices: Sequence[Any] | None, lam_shards: int) -> ShardedTable:
    """From a table that every process has in whole."""
    if not isinstance(table, DenseTable | SparseTable):
        raise ValueError("the problem is sharded already")
    devices = jax.devices() if devices is None else devices
    listed = isinstance(devices, Sequence | np.ndarray) and all(isinstance(d, jax.Device) for d in devices)
    if not listed or not 0 < len(devices) == len(set(devices)):
        raise ValueError(
            f"devices must be a list of distinct devices, such as jax.devices(), not {devices!r}"
        )
    mesh = _mesh(_grid(devices, lam_shards))
    if mesh.is_multi_process and not is_traced(table):
        checksum = [zlib.crc32(np.ascontiguousarray(leaf).data) for leaf in jax.tree.leaves(table)]
        _require_same(
            _exchange({"shape": table.shape, "checksums": checksum}),
            ["shape", "checksums"],
            "shard needs the same table in each. If each has its own rows, use Problem.from_process_rows",
        )
    heights = _heights(table.shape[0], mesh.shape[ROWS])
    whole = _AtHand(
        table.cells, (table.row, table.column) if isinstance(table, SparseTable) else None, table.shape
    )
    return ShardedTable(_parts(whole, _runs(heights, 0), max(heights), mesh, list), tuple(heights), mesh)


def table_of_process_rows(name: str, rows: Any, lam_shards: int) -> tuple[ShardedTable, int]:
    """From each process's own rows; also returns their rank. A fault in one process raises in all."""
    hosts = [jax.local_devices(process) for process in range(jax.process_count())]
    try:
        own, facts = _read(name, rows)
        facts["lam_shards"] = _grid(jax.local_devices(), lam_shards).shape[0]
    except ValueError as error:
        facts = {"error": str(error)}
    told = _exchange(facts)
    for process, message in enumerate(told):
        if "error" in message:
            raise ValueError(f"process {process}: {message['error']}")
    shared = ["storage", "dtype", "shape of a row", "checksum of column names", "lam_shards"]
    _require_same(told, shared, "they may differ only in their rows")
    total = sum(message["total"] for message in told)
    if not 0 < total < math.inf:
        raise ValueError(
            f"{name} is all zero" if total == 0 else f"the sum of {name} overflows; scale it down"
        )

    grids = [_grid(devices, lam_shards) for devices in hosts]
    mesh = _mesh(np.hstack(grids))
    heights = [_heights(message["rows"], grid.shape[1]) for message, grid in zip(told, grids, strict=True)]
    runs = _runs(heights[jax.process_index()], sum(map(len, heights[: jax.process_index()])))
    cells = np.divide(own.cells, total, out=np.empty(own.cells.shape, facts["dtype"]), dtype=float)
    every = tuple(height for part in heights for height in part)
    parts = _parts(own._replace(cells=cells), runs, max(every), mesh, _largest)
    return ShardedTable(parts, every, mesh), 1 + len(facts["shape of a row"])


def _read(name: str, rows: Any) -> tuple[_AtHand, dict[str, Any]]:
    """The checked rows, not yet normalised, and what the other processes must know of them."""
    if is_traced(rows):
        raise ValueError(f"{name} is traced; build the problem outside jit and grad, and pass it in")
    columns = None
    if is_sparse(rows):
        cells = cells_of(name, rows, 2, 3)
        mass, row, column = distinct_cells(cells)
        own, shape, dtype = _AtHand(mass, (row, column), cells.shape), rows.shape, cells.dtype
    else:
        array, _, columns = count_table(name, rows, 2, 3)
        dense = array.reshape(*array.shape[:2], -1)
        own, shape, dtype = _AtHand(dense, None, dense.shape), array.shape, float_dtype(array)
    with np.errstate(over="ignore"):
        total = float(own.cells.sum(dtype=float))
    return own, {
        "rows": shape[0],
        "total": total,
        "storage": "sparse" if is_sparse(rows) else "dense",
        "dtype": dtype.name,
        "shape of a row": shape[1:],
        "checksum of column names": zlib.crc32(repr([] if columns is None else list(columns)).encode()),
    }


def _grid(devices: Sequence[Any], lam_shards: int) -> np.ndarray:
    if len(devices) % as_count("lam_shards", lam_shards):
        raise ValueError(f"lam_shards = {lam_shards} must divide the number of devices, {len(devices)}")
    return np.array(devices).reshape(lam_shards, -1)


def _mesh(grid: np.ndarray) -> Mesh:
    return Mesh(grid, (LAM, ROWS), axis_types=(AxisType.Auto, AxisType.Auto))


def _heights(n_rows: int, n_shards: int) -> list[int]:
    most = -(-n_rows // n_shards)
    return [min(max(n_rows - shard * most, 0), most) for shard in range(n_shards)]


def _runs(heights: list[int], first_shard: int) -> Runs:
    ends = np.cumsum(heights).tolist()
    return {first_shard + shard: (end - heights[shard], end) for shard, end in enumerate(ends)}


def _parts(
    table: _AtHand, runs: Runs, height: int, mesh: Mesh, agree: Callable[[list[int]], list[int]]
) -> Any:
    """The runs, padded to one size and stacked on their devices. `agree` gives all processes one size."""
    cells = namespace(table.cells).asarray(table.cells)
    if is_traced(cells) and not jax.typeof(cells).sharding.mesh.empty:
        cells = jax.device_put(cells, NamedSharding(mesh, PartitionSpec()))
    if table.places is None:
        return DenseTable(_stack([cells[start:stop] for start, stop in runs.values()], height, runs, mesh))
    if is_traced(table.places):
        raise ValueError("a sparse problem cannot be sharded once it has passed through jit; shard it before")
    row, column = map(np.asarray, table.places)
    spans = [slice(*np.searchsorted(row, run)) for run in runs.values()]
    (room,) = agree([int(max(span.stop - span.start for span in spans))])
    shape = (height, *table.shape[1:])
    parts = [
        lay_out(cells[span], row[span] - start, column[span], shape, room)
        for span, (start, _) in zip(spans, runs.values(), strict=True)
    ]
    by_row, by_column = agree(
        [max(part.by_row.n_pieces for part in parts), max(part.by_column.n_pieces for part in parts)]
    )
    parts = [
        replace(part, by_row=part.by_row.padded(by_row), by_column=part.by_column.padded(by_column))
        for part in parts
    ]
    return jax.tree.map(lambda *leaves: _stack(leaves, len(leaves[0]), runs, mesh), *parts)


def _stack(arrays: Sequence[Any], length: int, runs: Runs, mesh: Mesh) -> Array:
    """[shards, length, ...], from this process's arrays, which may be shorter."""
    sharding, xp = NamedSharding(mesh, PartitionSpec(ROWS)), namespace(*arrays)
    by_shard = dict(zip(runs, arrays, strict=True))

    def padded(shard: int) -> Any:
        array = by_shard[shard]
        return xp.pad(array, [(0, length - len(array))] + [(0, 0)] * (array.ndim - 1))[None]

    if xp is jnp:
        return jax.lax.with_sharding_constraint(jnp.concatenate([padded(shard) for shard in runs]), sharding)
    shape = (mesh.shape[ROWS], length, *arrays[0].shape[1:])
    # Under a caller's jit this must still make the array, and not stage its parts.
    with jax.ensure_compile_time_eval():
        return jax.make_array_from_callback(shape, sharding, lambda index: padded(index[0].start or 0))  # type: ignore[index]


def _exchange(message: Any) -> list[Any]:
    """Every process's message, in process order. As JSON, integers and floats keep all their digits."""
    if jax.process_count() == 1:
        return [message]
    from jax.experimental.multihost_utils import process_allgather

    text = json.dumps(message).encode()
    longest = int(process_allgather(np.int32(len(text))).max())
    texts = process_allgather(np.frombuffer(text.ljust(longest), np.uint8))
    return [json.loads(row.tobytes()) for row in texts]


def _largest(sizes: list[int]) -> list[int]:
    """The greatest value of each size over the processes."""
    return np.max(_exchange(sizes), axis=0).tolist()


def _require_same(messages: list[dict[str, Any]], names: list[str], advice: str) -> None:
    for process, message in enumerate(messages):
        for name in names:
            if message[name] != messages[0][name]:
                raise ValueError(
                    f"the processes differ in their tables' {name}: process 0 has {messages[0][name]} and "
                    f"process {process} has {message[name]}; {advice}"
                )
