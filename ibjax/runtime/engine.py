"""The one place that chooses how a pure function of the core runs: in NumPy, or compiled.

Compiling takes seconds for each new shape, and NumPy then loses some microseconds on each pass over the
table. So a shape runs in NumPy until it has taken as long as compiling would, at worst doubling the wait.
Passes are counted and never timed, so a script chooses alike on every run.
"""

import math
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, lru_cache, partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.typing import DTypeLike

from ibjax.numerics.checks import is_traced
from ibjax.numerics.devices import device_of, on_callers_mesh, platform_of
from ibjax.runtime import forks, heap
from ibjax.runtime.batching import by_turns_on_cpu
from ibjax.runtime.progress import announced
from ibjax.runtime.threads import cores_spared_by_blas
from ibjax.tables.dense import DenseTable
from ibjax.tables.sharded import ShardedTable, apart_from_ambient_mesh
from ibjax.tables.sparse import SparseTable

COMPILING = 30_000
"""What compiling costs, in NumPy's passes over a tiny table."""
PASS_CELLS = 2**13
"""A pass over this many entries takes NumPy twice as long as one over a tiny table."""
MOST_CELLS = 2**24
"""The largest array that NumPy may make. It holds them whole, where compiled code works in blocks."""
MOST_SPARSE_CELLS = 2**18
"""A sparse table of at most this size is worked on as a dense one, which takes 2 MB."""
ONE_PASS = 1 / 16
"""The size of the program of a single pass, such as `evaluate`."""
KEPT_SHAPES = 12
"""For each function. A program holds hundreds of memory maps, and Linux allows a process 65,530."""
CPU_THREADS = 2
"""Fixed, so that the numbers do not depend on the machine. XLA spreads a large step over the other cores."""
THREADED_CELLS = 2**14
"""With a smaller pass, NumPy's threads mostly wait for the interpreter, and one alone is faster."""


class Work(NamedTuple):
    """What one call is expected to take."""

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
    """Whether a plain call works in float64 however large it is."""
    is_uneven: bool = False
    """Whether like calls differ so much in length that a CPU is better off making them one by one."""

    def cost(self, passes: float) -> float:
        return self.can_repay * passes * (1 + self.cells / PASS_CELLS) / self.program


@dataclass
class _Account:
    spent: float = 0
    """In NumPy, in the unit of `COMPILING`."""


@dataclass
class _Shape:
    """What is kept for a function and one shape of its arguments."""

    function: Callable[..., Any]
    account: _Account = field(default_factory=_Account)
    is_compiled: bool = False
    lock: Any = field(default_factory=threading.Lock)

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
    jitted = jax.jit(partial(function, **dict(static)))
    return _Shape(by_turns_on_cpu(jitted) if is_uneven else partial(on_callers_mesh, jitted))


@dataclass(frozen=True)
class Engine:
    """A chosen way to run one function: `give(engine(*take(arguments)))`."""

    shape: _Shape
    work: Work
    dtype: np.dtype
    """That of the caller's floats."""
    is_traced: bool
    platform: str
    device: Any = None
    """The one that the table is committed to."""
    x64: bool = False
    """The caller's setting, which another thread would lack."""
    on_host: bool = False
    """Whether it takes and returns NumPy arrays, in float64, even if it compiles."""
    patience: float = 0
    """What it may spend in NumPy. It may pass that in the middle of a sweep."""
    account: _Account = field(default_factory=_Account)

    @property
    def in_numpy(self) -> bool:
        return self.account.spent < self.patience

    @property
    def threads(self) -> int:
        """How many calls are worth making at once."""
        if self.in_numpy:
            return CPU_THREADS if self.work.cells >= THREADED_CELLS else 1
        return CPU_THREADS if self.platform == "cpu" and not self.is_traced else 1

    @contextmanager
    def for_threads(self, count: int) -> Iterator[list["Engine"]]:
        """One for each. They count their passes apart, or a race would decide which calls are compiled."""
        engines = [replace(self, account=replace(self.account)) for _ in range(count)]
        with cores_spared_by_blas(count - 1 if self.in_numpy else 0):
            yield engines
        self.account.spent = max(engine.account.spent for engine in (self, *engines))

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
        if self.is_traced:
            return self.shape.function(*arguments)
        if self.in_numpy:
            # The core relies on infinities and NaN as JAX gives them, silently.
            with np.errstate(all="ignore"):
                return self.shape.function(*arguments)
        with ExitStack() as settings:
            settings.enter_context(jax.enable_x64(self.on_host or self.x64))
            # Run one operation at a time, a solver would take minutes.
            settings.enter_context(jax.disable_jit(False))
            if self.device is not None:
                # Traced code sizes its blocks for the default device.
                settings.enter_context(jax.default_device(self.device))
            results = self.compiled(*arguments)(*arguments)
        return jax.tree.map(np.asarray, results) if self.on_host else results

    def compiled(self, *arguments: Any) -> Callable[..., Any]:
        with self.shape.lock:
            if not self.shape.is_compiled:
                with announced("compiling"):
                    self.shape.program.lower(*arguments).compile()
                self.shape.is_compiled = True
                # Before the call, so that the compiler's memory is free for the table's.
                heap.release()
        return self.shape.program

    def count(self, passes: Any) -> None:
        """Record the passes that a call made."""
        if self.patience == COMPILING and self.in_numpy:
            self.account.spent += self.work.cost(float(np.sum(passes)))

    def give(self, results: Any, to_device: bool = True) -> Any:
        """In the caller's precision."""
        if not self.on_host:
            return results
        with np.errstate(all="ignore"):
            results = jax.tree.map(partial(_on_host, floats=self.dtype), results)
        return jax.device_put(results, self.device) if to_device else results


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
    traced, platform, device = (
        under_transformation(arguments),
        platform_of(leaves[0]),
        device_of((*tables, leaves[0])),
    )
    obstacle = "a call under jit, vmap or grad" if traced else work.needs_jax or _obstacle(tables, device)
    if compiled is not None and not compiled and obstacle:
        raise ValueError(f"compiled=False does not work with {obstacle}; leave it out")
    if traced:
        return Engine(
            _traceable(function, tuple(static.items()), work.is_uneven), work, dtype, traced, platform
        )

    shape = _shapes(function)(tuple(static.items()), (layout, *((leaf.shape, leaf.dtype) for leaf in leaves)))
    refines = work.precise and dtype != np.float64 and all(map(has_float64, tables or leaves[:1]))
    chosen = Engine(
        shape, work, dtype, traced, platform, device, jax.config.values["jax_enable_x64"], refines
    )
    if compiled or obstacle:
        forks.require_compiler(obstacle or "compiled=True")
        return chosen
    if compiled is not None or forks.is_forked():
        return replace(chosen, on_host=True, patience=math.inf)
    if max(work.cells, work.peak, *(leaf.size for leaf in leaves)) > MOST_CELLS * min(work.program, 1):
        return chosen
    # One call cannot change its way, so it compiles if it alone would take longer than that.
    if max(shape.account.spent, work.cost(work.passes)) >= COMPILING:
        shape.account.spent = COMPILING
        # A solver keeps to dense float64, so that its answers stay the same. A single pass need not.
        is_same = dtype == np.float64 and all(type(table) is DenseTable for table in tables)
        if is_same or work.program == ONE_PASS or not has_float64(leaves[0]):
            return chosen
    return replace(chosen, on_host=True, patience=COMPILING, account=shape.account)


def run(function: Callable[..., Any], *arguments: Any, work: Work, **static: Hashable) -> Any:
    """`function(*arguments, **static)`, for a function of a pass or so, as JAX arrays."""
    engine, results = _run_once(function, arguments, work, static)
    return engine.give(results)


def fetch(function: Callable[..., Any], *arguments: Any, work: Work) -> Any:
    """As `run`, but as NumPy arrays in float64, for a caller that goes on on the host."""
    return jax.tree.map(_on_host, _run_once(function, arguments, work, {})[1])


@apart_from_ambient_mesh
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
    return not isinstance(table, ShardedTable) and "tpu" not in map(platform_of, jax.tree.leaves(table))


def _is_host_float(leaf: Any) -> bool:
    return isinstance(leaf, np.ndarray | np.generic) and leaf.dtype.kind == "f"


def _is_table(node: Any) -> bool:
    return isinstance(node, DenseTable | SparseTable | ShardedTable)


def _obstacle(tables: list[Any], device: Any) -> str:
    for table in tables:
        if isinstance(table, ShardedTable):
            return "a sharded problem"
        if isinstance(table, SparseTable) and (
            math.prod(table.shape) > MOST_SPARSE_CELLS or table.cells.ndim > 1
        ):
            return f"a sparse table of over {MOST_SPARSE_CELLS:,} cells"
    return "" if device is None or device.platform == "cpu" else "a table that is committed to an accelerator"


def _on_host(leaf: Any, floats: DTypeLike = np.float64) -> Any:
    return np.asarray(leaf, {"f": floats, "i": np.int32}.get(leaf.dtype.kind))[()]
