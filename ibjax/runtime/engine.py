"""The one place that chooses how a pure function of the core runs: in NumPy, or compiled.

Compiling takes seconds for each new shape, and NumPy then loses some microseconds on each pass over the
table. So a call runs in NumPy until the passes made with its shape, and those that it is expected to make,
would have repaid the compiler. Passes are counted and never timed, so a script chooses alike on every run.
"""

import contextlib
import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache, partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.typing import DTypeLike

from ibjax.numerics.checks import is_traced
from ibjax.numerics.devices import is_on_cpu, platform_of
from ibjax.runtime import heap
from ibjax.runtime.batching import by_turns_on_cpu
from ibjax.tables.dense import DenseTable
from ibjax.tables.sharded import ShardedTable, no_ambient_mesh
from ibjax.tables.sparse import SparseTable

COMPILING = 30_000
"""What compiling costs, in passes over a tiny table."""
PASS_CELLS = 2**13
"""A pass over this many entries loses twice as much in NumPy as one over a tiny table."""
MOST_CELLS = 2**24
"""The largest array that NumPy may make. It holds them whole, where compiled code works in blocks."""
MOST_SPARSE_CELLS = 2**18
"""A sparse table of at most this size is worked on as a dense one."""
ONE_PASS = 1 / 16
"""The size of the program of a single pass, such as `evaluate`."""
KEPT_SHAPES = 12
"""For each function. A program holds hundreds of memory maps, and Linux allows a process 65,530."""
CPU_THREADS = 2
"""Fixed, so that the numbers do not depend on the machine. XLA spreads a large step over the other cores."""


class Work(NamedTuple):
    """What a call is expected to take."""

    cells: int
    """The entries that a pass computes."""
    passes: float = 1
    peak: int = 0
    """The entries of the largest array in any pass, if that is more."""
    can_repay: bool = True
    """False where compiled code would be no faster."""
    needs_jax: str = ""
    """What rules NumPy out, if anything does."""
    program: float = 1
    """The size of the compiled program, as a share of a solver's. A smaller one is compiled sooner."""
    precise: bool = False
    """Whether a plain call on a CPU works in float64 however large it is."""
    is_uneven: bool = False
    """Whether like calls differ so much in length that a CPU is better off making them one by one."""

    def loss(self, passes: float) -> float:
        return self.can_repay * passes * (1 + self.cells / PASS_CELLS) / self.program


@dataclass
class _Shape:
    """What is kept for a function and one shape of its arguments."""

    function: Callable[..., Any]
    loss: float = 0

    @cached_property
    def program(self) -> Any:
        # JAX keeps a function's programs for as long as the function lives, so this one is its own.
        return jax.jit(partial(self.function))


@cache
def _shapes(function: Callable[..., Any]) -> Callable[[Hashable, Hashable], _Shape]:
    return lru_cache(KEPT_SHAPES)(lambda static, _: _Shape(partial(function, **dict(static))))


@cache
def _traceable(function: Callable[..., Any], static: tuple, is_uneven: bool) -> _Shape:
    """One for all shapes: the caller's own `jit` keeps the programs."""
    function = partial(function, **dict(static))
    return _Shape(by_turns_on_cpu(function) if is_uneven else function)


@dataclass(frozen=True)
class Engine:
    """A chosen way to run one function: `give(engine(*take(arguments)))`."""

    shape: _Shape
    work: Work
    dtype: np.dtype
    """That of the caller's floats."""
    is_traced: bool
    platform: str
    """That of the table's device."""
    on_host: bool = False
    """Whether it takes and returns NumPy arrays, in float64, even if it compiles."""
    patience: float = 0
    """The loss up to which it runs in NumPy. It may pass that in the middle of a sweep."""

    @property
    def in_numpy(self) -> bool:
        return self.shape.loss < self.patience

    @property
    def threads(self) -> int:
        """How many calls are worth making at once."""
        return CPU_THREADS if self.platform == "cpu" and not (self.is_traced or self.in_numpy) else 1

    def take(self, arguments: Any) -> Any:
        if not self.on_host:
            # A caller may have kept a number in float64, in case that is the arithmetic.
            with np.errstate(over="ignore"):
                return jax.tree.map(
                    lambda leaf: _on_host(leaf, self.dtype) if _is_host_float(leaf) else leaf, arguments
                )
        arguments = jax.tree.map(_on_host, arguments)
        if not self.patience:
            return arguments
        heap.retain()
        return jax.tree.map(
            lambda leaf: DenseTable(leaf.dense()) if isinstance(leaf, SparseTable) else leaf,
            arguments,
            is_leaf=_is_table,
        )

    def __call__(self, *arguments: Any) -> Any:
        if self.in_numpy:
            # The core relies on infinities and NaN as JAX gives them, silently.
            with np.errstate(all="ignore"):
                return self.shape.function(*arguments)
        if self.work.cells > MOST_CELLS and not self.is_traced:
            # Compiled apart from the call, so that the compiler's memory is free for the table's.
            self.compiled(*arguments)
        with self._placed():
            if not self.on_host:
                return self.shape.program(*arguments)
            with jax.enable_x64(True):
                return jax.tree.map(np.asarray, self.shape.program(*arguments))

    def _placed(self) -> contextlib.AbstractContextManager:
        """Traced code sizes its blocks for the default device, so that must be like the table's."""
        return (
            contextlib.nullcontext() if self.platform == platform_of() else jax.default_device(self.platform)
        )

    def compiled(self, *arguments: Any) -> Callable[..., Any]:
        """The call for arguments like these, fit for a new thread, which lacks the caller's JAX settings."""
        x64 = self.on_host or jax.config.values["jax_enable_x64"]
        with jax.enable_x64(x64), self._placed(), jax.disable_jit(False):
            program = self.shape.program.lower(*arguments).compile()
        if self.work.cells > MOST_CELLS:
            heap.release()

        def call(*arguments: Any) -> Any:
            with jax.enable_x64(x64), jax.disable_jit(False):
                return program(*arguments)

        return call

    def count(self, passes: Any) -> None:
        """Record the passes that a call made."""
        if self.patience == COMPILING and self.in_numpy:
            self.shape.loss += self.work.loss(float(np.sum(passes)))

    def give(self, results: Any, to_device: bool = True) -> Any:
        """In the caller's precision."""
        if not self.on_host:
            return results
        with np.errstate(all="ignore"):
            results = jax.tree.map(partial(_on_host, floats=self.dtype), results)
        return jax.device_put(results) if to_device else results


def choose(
    function: Callable[..., Any],
    arguments: tuple,
    work: Work,
    compiled: bool | None = None,
    **static: Hashable,
) -> Engine:
    """The engine for `function(*arguments, **static)`. A user's `compiled` overrides the choice."""
    if compiled is not None and not isinstance(compiled, bool | np.bool_):
        raise ValueError(f"compiled must be True, False or None, not {compiled!r}")
    leaves, layout = jax.tree.flatten(arguments)
    dtype = jax.dtypes.canonicalize_dtype(next(leaf.dtype for leaf in leaves if leaf.dtype.kind == "f"))
    tables = [leaf for leaf in jax.tree.leaves(arguments, is_leaf=_is_table) if _is_table(leaf)]
    traced = under_transformation(arguments)
    platform = platform_of(leaves[0])
    on_cpu = platform == "cpu"
    obstacle = "a call under jit, vmap or grad" if traced else work.needs_jax or _obstacle(tables, on_cpu)
    if compiled is not None and not compiled and obstacle:
        raise ValueError(f"compiled=False does not work with {obstacle}; leave it out")
    if traced:
        return Engine(
            _traceable(function, tuple(static.items()), work.is_uneven), work, dtype, traced, platform
        )

    shape = _shapes(function)(tuple(static.items()), (layout, *((leaf.shape, leaf.dtype) for leaf in leaves)))
    refines = work.precise and dtype != np.float64 and on_cpu and all(map(has_float64, tables))
    chosen = Engine(shape, work, dtype, traced, platform, on_host=refines)
    if compiled is not None:
        return chosen if compiled else replace(chosen, on_host=True, patience=math.inf)
    if obstacle or max(work.cells, work.peak, *(leaf.size for leaf in leaves)) > MOST_CELLS * work.program:
        return chosen
    if shape.loss + work.loss(work.passes) >= COMPILING:
        shape.loss = COMPILING
        # A solver keeps to dense float64, so that its answers stay the same. A single pass need not.
        if work.program < 1 or (dtype == np.float64 and all(type(table) is DenseTable for table in tables)):
            return chosen
    return replace(chosen, on_host=True, patience=COMPILING)


def run(function: Callable[..., Any], *arguments: Any, work: Work, **static: Hashable) -> Any:
    """`function(*arguments, **static)`, for a function of a pass or so, as JAX arrays."""
    engine, results = _run_once(function, arguments, work, static)
    return engine.give(results)


def fetch(function: Callable[..., Any], *arguments: Any, work: Work) -> Any:
    """As `run`, but as NumPy arrays in float64, for a caller that goes on on the host."""
    return jax.tree.map(_on_host, _run_once(function, arguments, work, {})[1])


@no_ambient_mesh()
def _run_once(function: Callable[..., Any], arguments: tuple, work: Work, static: dict) -> tuple[Engine, Any]:
    cells = max(work.cells, *(leaf.size for leaf in jax.tree.leaves(arguments)))
    engine = choose(function, arguments, work._replace(cells=cells, program=ONE_PASS), None, **static)
    results = engine(*engine.take(arguments))
    engine.count(work.passes)
    return engine, results


def under_transformation(*values: Any) -> bool:
    """Whether a call on these values is traced. Under a caller's `jit`, even one on concrete values is."""
    return is_traced(*values, jax.device_put(0))


def has_float64(table: Any) -> bool:
    """Whether a plain call can work on this table in float64, whatever its dtype."""
    return not isinstance(table, ShardedTable) and all(map(is_on_cpu, jax.tree.leaves(table)))


def _is_host_float(leaf: Any) -> bool:
    return isinstance(leaf, np.ndarray | np.generic) and leaf.dtype.kind == "f"


def _is_table(node: Any) -> bool:
    return isinstance(node, DenseTable | SparseTable | ShardedTable)


def _obstacle(tables: list[Any], on_cpu: bool) -> str:
    for table in tables:
        if isinstance(table, ShardedTable):
            return "a sharded problem"
        if isinstance(table, SparseTable) and (
            math.prod(table.shape) > MOST_SPARSE_CELLS or table.cells.ndim > 1
        ):
            return f"a sparse table of over {MOST_SPARSE_CELLS:,} cells"
    return "" if on_cpu else "an accelerator"


def dtype_for(leaf: Any, floats: DTypeLike) -> DTypeLike:
    return {"f": floats, "i": np.int32}.get(leaf.dtype.kind, leaf.dtype)


def _on_host(leaf: Any, floats: DTypeLike = np.float64) -> Any:
    return np.asarray(leaf, dtype_for(leaf, floats))[()]
