"""A problem: the table p(x,y,z), checked and normalised."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ibjax.bottleneck.model.counts import Counts, count_samples, task_scale
from ibjax.bottleneck.model.labels import Labels, matched
from ibjax.labelled.crosstab import label_text, may_say_total
from ibjax.labelled.frames import count_table, labelled_rows
from ibjax.numerics.checks import as_masses, as_stochastic, float_dtype, namespace
from ibjax.numerics.devices import keeps_device
from ibjax.numerics.frames import is_pandas
from ibjax.runtime.points import indexed
from ibjax.tables.base import Table
from ibjax.tables.build import Cells, cells_of, dense_table, is_sparse, share_of_total, table_of_cells
from ibjax.tables.sparse import SparseTable
from ibjax.tables.spread import shard_table, table_of_process_rows


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False, repr=False)
class Problem:
    """A table p(x,y,z) of inputs X, labels Y and side information Z. Build one with a `from_` method.

    It is a pytree, so it passes through `jit`, `vmap` and `grad`. Empty rows, labels and tasks keep their
    places. Bad concrete input raises `ValueError`; bad traced input gives `Status.BAD_INPUT` when solved.
    """

    table: Table
    has_side: bool = field(metadata={"static": True})
    labels: Labels = field(default=Labels(), metadata={"static": True})

    @classmethod
    @keeps_device
    def from_joint(cls, table: Any) -> "Problem":
        """From counts or probabilities, [X, Y] or [X, Y, Z].

        A SciPy sparse matrix or array stays sparse. A data frame's index and columns become the labels, its
        margins are left out, and what may not be a count is refused. A plain array is taken as it is.

        >>> Problem.from_joint([[45, 5], [5, 45]])
        Problem(X=2, Y=2)
        """
        if is_sparse(table):
            return cls(table_of_cells("table", cells_of("table", table, 2, 3), sparse=True), table.ndim == 3)
        array, rows, columns = count_table("table", table, 2, 3)
        return cls(dense_table("table", array, float_dtype(array)), array.ndim == 3, Labels(rows, columns))

    @classmethod
    @keeps_device
    def from_conditional(cls, p_x: Any, p_y_given_x: Any) -> "Problem":
        """From a prior [X], which may be counts, and a channel [X, Y] whose rows sum to one.

        A Series and a data frame are matched by label, in the order of the frame.

        >>> Problem.from_conditional([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]])
        Problem(X=2, Y=2)
        """
        p_x, p_y_given_x, labels = _prior_and_channel(p_x, p_y_given_x)
        prior, channel = as_masses("p_x", p_x, 1), as_masses("p_y_given_x", p_y_given_x, 2)
        if len(prior) != len(channel):
            hint = "; it looks transposed" if len(prior) == channel.shape[1] else ""
            raise ValueError(f"lengths differ: p_x has {len(prior)}, p_y_given_x has {len(channel)}{hint}")
        dtype = float_dtype(prior, channel)
        channel = as_stochastic("p_y_given_x", channel, dtype, needed=prior > 0)
        joint = share_of_total("p_x", prior, dtype)[:, None] * channel
        return cls(dense_table("p_x", joint, dtype), False, labels)

    @classmethod
    def from_samples(
        cls,
        x: Any,
        y: Any,
        z: Any = None,
        sample_weight: Any = None,
        *,
        joint_y: bool = False,
        task_weights: Any = None,
    ) -> "Problem":
        """From n samples with labels of any kind, which are kept, in sorted order, in `labels`.

        `x` and `z` are [n], or [n, columns] for one variable made of several columns. `y` is [n], or
        [n, tasks]: then Y is the union of the tasks' labels, Z is the task (or the pair of the task and `z`),
        and the tasks weigh equally unless `task_weights` [tasks] is given. A missing y (None, NaN, NA or
        masked) leaves that sample out of that task. `sample_weight` is [n]. Pandas arguments are matched by
        their index. Floats that seldom repeat are measurements, not labels, and are refused. With `joint_y`
        the columns of y form one variable. A `SamplingWarning` says when chance explains much of the table.

        >>> Problem.from_samples(["a", "b", "b"], [["yes", "low"], ["no", None], ["no", "high"]])
        Problem(X=2, Y=4, Z=2)
        """
        counts = count_samples(x, y, z, sample_weight, joint_y=joint_y, task_weights=task_weights)
        problem = problem_of(counts)
        counts.warn()
        return problem

    @classmethod
    @keeps_device
    def from_tasks(cls, tables: Sequence[Any], task_weights: Any = None) -> "Problem":
        """From one [X, Y_k] table for each task, dense or sparse. Z is the task; Y is padded to the widest.

        Each table is normalised on its own, so p(z) is `task_weights` [tasks], equal by default. An all-zero
        table is an empty task, and gets no weight. The rows of data frames are matched by label, in the
        order of the first, and so are their columns if all have the same.

        >>> Problem.from_tasks([[[9, 1], [1, 9]], [[1, 1, 8], [8, 1, 1]]], task_weights=[3, 1])
        Problem(X=2, Y=3, Z=2)
        """
        tables = list(tables)
        if not tables:
            raise ValueError("tables is empty: give one [X, Y] table for each task")
        sparse = any(map(is_sparse, tables))
        parts, labels = _task_tables(tables)
        if sparse:
            parts = [cells_of(f"tables[{task}]", part, 2) for task, part in enumerate(parts)]
        if len(set(heights := [part.shape[0] for part in parts])) > 1:
            raise ValueError(f"lengths differ: each table needs one row for each x, but they have {heights}")
        shape = (heights[0], max(part.shape[1] for part in parts), len(parts))
        dtype = float_dtype(*parts)
        masses = [(part.mass if sparse else part) for part in parts]
        xp = namespace(masses, task_weights)
        masses = [xp.asarray(mass, dtype if xp is jnp else float) for mass in masses]
        scale = task_scale(xp.stack([mass.sum() for mass in masses]), task_weights)
        masses = [mass * scale[task] for task, mass in enumerate(masses)]
        if not sparse:
            padded = [xp.pad(mass, [(0, 0), (0, shape[1] - mass.shape[1])]) for mass in masses]
            return cls(dense_table("tables", xp.stack(padded, axis=-1), dtype), True, labels)
        places = [(*part.cell[:2], part.cell[2] + task) for task, part in enumerate(parts)]
        row, label, task = map(np.concatenate, zip(*places, strict=True))
        cells = Cells(xp.concatenate(masses), (row, label, task), shape, dtype)
        return cls(table_of_cells("tables", cells, sparse=True), True, labels)

    @classmethod
    def from_process_rows(cls, rows: Any, *, lam_shards: int = 1) -> "Problem":
        """From this process's own rows of a table, in a `jax.distributed` run. Every process must call it.

        `rows` is [own rows, Y] or [own rows, Y, Z], dense or sparse, on a scale that all processes share: do
        not normalise it. The table is process 0's rows, then process 1's, and so on; each process's rows stay
        on its own devices. `lam_shards` is as in `shard`, and must divide each process's number of devices.

        >>> Problem.from_process_rows([[45, 5], [5, 45]])
        Problem(X=2, Y=2)
        """
        table, rank = table_of_process_rows("rows", rows, lam_shards)
        return cls(table, rank == 3)

    def shard(self, devices: Sequence[Any] | None = None, *, lam_shards: int = 1) -> "Problem":
        """The same problem with its rows split over `devices`, by default all of `jax.devices()`.

        With `lam_shards=n` the devices form n groups. Each holds the whole table, split by rows, and takes
        its share of a sweep's values of λ. Over several processes, each must have the same whole table.

        >>> Problem.from_joint([[45, 5], [5, 45]]).shard()
        Problem(X=2, Y=2)
        """
        return replace(self, table=shard_table(self.table, devices, lam_shards))

    @keeps_device
    def with_cells(self, values: Any) -> "Problem":
        """A sparse problem with other counts [stored cells] in the same places. They may be traced.

        The order is by row, then y, then z: that of `.data` in a CSR matrix after `sum_duplicates()`.

        >>> from scipy.sparse import csr_array
        >>> Problem.from_joint(csr_array([[1, 0], [1, 1]])).with_cells([2, 1, 1]).joint.tolist()
        [[0.5, 0.0], [0.25, 0.25]]
        """
        if not isinstance(self.table, SparseTable):
            raise ValueError("with_cells needs a sparse problem that is not yet sharded; use from_joint")
        values = as_masses("values", values, 1)
        if len(values) != (n_cells := len(self.table.cells)):
            raise ValueError(f"lengths differ: values has {len(values)}, the table stores {n_cells}")
        cells = jax.device_put(share_of_total("values", values, float_dtype(values)))
        return replace(self, table=replace(self.table, cells=cells))

    @property
    def shape(self) -> tuple[int, ...]:
        """(X, Y), or (X, Y, Z) with side information."""
        return self.table.shape if self.has_side else self.table.shape[:2]

    @property
    def dtype(self) -> np.dtype:
        return self.table.dtype

    @property
    def joint(self) -> Array:
        """The table as a dense array of `shape` that sums to one."""
        return self.table.dense() if self.has_side else indexed(self.table.dense(), (..., 0))

    def with_labels(self, labels: Labels) -> "Problem":
        """The same problem with other labels.

        >>> Problem.from_joint([[3, 1], [1, 3]]).with_labels(Labels(x=("cold", "hot"))).labels.x
        ('cold', 'hot')
        """
        for name, size in zip("xyz", self.table.shape, strict=True):
            given = getattr(labels, name)
            if given is not None and len(given) != size:
                raise ValueError(f"lengths differ: labels.{name} has {len(given)}, the table has {size}")
        return replace(self, labels=labels)

    def __repr__(self) -> str:
        return f"Problem({', '.join(map('{}={}'.format, 'XYZ', self.shape))})"


def as_problem(problem: Any) -> Problem:
    problem = problem.problem if isinstance(getattr(type(problem), "problem", None), property) else problem
    return problem if isinstance(problem, Problem) else Problem.from_joint(problem)


def problem_of(counts: Counts, dtype: np.dtype | None = None) -> Problem:
    # Past 2 GB a table stays sparse however full it is.
    table = table_of_cells("sample_weight", counts.cells(dtype), math.prod(counts.shape) > 2**28 or None)
    return Problem(table, len(counts.shape) == 3, counts.labels)


def _prior_and_channel(p_x: Any, channel: Any) -> tuple[Any, Any, Labels]:
    """Both in one order and without their margins, and their labels."""
    p_x, channel = labelled_rows("p_x", p_x), labelled_rows("p_y_given_x", channel)
    if is_pandas(p_x) and p_x.shape[1:] == (1,):
        p_x = p_x.iloc[:, 0]
    rows = p_x.index if is_pandas(p_x) else None
    if not is_pandas(channel) or channel.ndim != 2:
        return p_x, channel, Labels(rows)
    if rows is not None and p_x.ndim == 1:
        # A category that never occurs has a count of zero, and no row in a crosstab.
        if (is_shared := rows.isin(channel.index)).any():
            p_x = p_x[(p_x != 0) | is_shared]
        counts, rows, _ = count_table("p_x", p_x.to_frame("0"), 2)
        p_x = type(p_x)(counts[:, 0], rows)
        if may_say_total(label_text(channel.index[-1])) and channel.index[-1] not in rows:
            channel = channel.iloc[:-1]
    if may_say_total(label_text(channel.columns[-1])) and (channel.iloc[:, -1] > 0.999).all():
        channel = channel.iloc[:, :-1]
    p_x = matched("p_x", p_x, channel.index, "p_y_given_x")
    return p_x, channel, Labels(channel.index, channel.columns)


def _task_tables(tables: list[Any]) -> tuple[list[Any], Labels]:
    """Each table checked, or still sparse; the frames among them in the order of the first."""
    x: Any = None
    y: Any = None
    parts, first = [], ""
    for task, table in enumerate(tables):
        name = f"tables[{task}]"
        part, rows, columns = (table, None, None) if is_sparse(table) else count_table(name, table, 2)
        if rows is not None and columns is not None:
            import pandas as pd

            x, y, first = (x, y, first) if first else (rows, columns, name)
            part = matched(name, pd.DataFrame(part, rows, columns), x, first)
            y = y if y is not None and len(y) == len(columns) and set(y) == set(columns) else None
            part = matched(name, part, y, first, axis=1).to_numpy()
        parts.append(part)
    return parts, Labels(x, y if y is not None and all(part.shape[1] == len(y) for part in parts) else None)
