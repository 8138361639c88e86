"""The result of a solve or of a sweep."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import jax
import numpy as np
from jax import Array

from ibjax.bottleneck.model.clusters import NamedClusters
from ibjax.bottleneck.model.encoder import LazyEncoder
from ibjax.bottleneck.model.evaluation import Evaluation
from ibjax.bottleneck.model.labels import Labels
from ibjax.labelled.notebook import html_tables
from ibjax.numerics.checks import as_count, is_traced
from ibjax.numerics.status import Status
from ibjax.runtime import engine
from ibjax.runtime.packed import Packed, unpacked
from ibjax.runtime.points import Points

_COLUMNS = (
    *("lam", "beta", "rate", "relevance", "risk", "objective", "gap"),
    *("n_active", "limit_binds", "converged", "status", "steps"),
)
_MOST_SHOWN_CELLS = 2**22
"""A notebook does not compute a larger encoder unasked."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False, repr=False)
class Solution(Evaluation, Points):
    """An encoder and its figures, in bits. It has the fields of an `Evaluation` too, and is a pytree.

    In a sweep every field has a leading axis, and `len`, indexing and iteration run over it.

    >>> import ibjax
    >>> curve = ibjax.sweep([[45, 5], [5, 45]], beta=[1, 5])
    >>> curve[1]
    Solution(lam=0.8333, rate=0.9978, relevance=0.5306, n_active=2, status=SUCCESS)
    """

    lam: Array
    beta: Array
    alpha: Array
    objective: Array
    """λ·relevance − (1 − λ)·rate."""
    converged: Array
    """Whether rate and relevance are within the tolerance of a fixed point's. It may be a local optimum."""
    status: Array
    """A `Status`, as int32."""
    steps: Array
    gap: Array
    """An estimate of how far `objective` can be below the optimum with no limit on clusters."""
    n_active: Array
    """The number of distinct clusters in use."""
    limit_binds: Array
    """Whether more clusters would help."""
    history: Array | None
    """With `history=n`, [n]: the objective after each of the first n steps; the last value repeats."""
    _encoder: Array | Packed | LazyEncoder
    labels: Labels = field(default=Labels(), metadata={"static": True})
    _row_mass: Array | None = None
    """p(x), beside a stored encoder. A lazy one has the table."""

    @property
    def encoder(self) -> Array:
        """P(u|x), [X, U]. A tall table or a long sweep makes it at each access, so keep the result."""
        stored = unpacked(self._encoder)
        if not isinstance(stored, LazyEncoder):
            return stored
        remainder = stored.own.remainder
        precise = not is_traced(remainder) and bool(np.asarray(remainder).any())
        work = engine.Work(self._n_rows * self.cluster_mass.shape[-1], self.lam.size, precise=precise)
        return engine.run(LazyEncoder.compute, stored, work=work)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the encoder itself, as a saved file does, and never the table behind it."""
        return {**vars(self._holding(self.encoder)), "_decoder": self.decoder}

    def _holding(self, encoder: Any) -> Self:
        """With this encoder stored, and no table."""
        return replace(self, _encoder=encoder, _row_mass=self._masses_of_rows())

    def _masses_of_rows(self) -> Any:
        if isinstance(self._encoder, LazyEncoder):
            return engine.run(LazyEncoder.row_mass, unpacked(self._encoder), work=engine.Work(self._n_rows))
        if self._row_mass is None:
            return np.full((*self.lam.shape, self._n_rows), np.nan, self.lam.dtype)
        return self._row_mass

    @property
    def _n_rows(self) -> int:
        stored = self._encoder
        return stored.table.shape[0] if isinstance(stored, LazyEncoder) else stored.shape[-2]

    def _indexed(self, index: Callable[[Any], Any]) -> Self:
        stored = self._encoder
        stored = stored.indexed(index) if isinstance(stored, LazyEncoder) else index(stored)
        return replace(index(replace(self, _encoder=None)), _encoder=stored)  # type: ignore[arg-type]

    def members(self) -> Any:
        """A pandas data frame of each x's `mass` p(x), its likeliest `cluster`, and the `probability` of it.

        It is indexed by the labels of X. `mass` is NaN if the solution comes from a file that lacks it.

        >>> import ibjax
        >>> ibjax.quantize([[9, 1], [2, 8], [14, 6]], 2).members()
           mass  cluster  probability
        0  0.25        0          1.0
        1  0.25        1          1.0
        2  0.50        0          1.0
        """
        return NamedClusters.of(self).frame_of_members()

    def clusters(self, top: int | None = 5) -> Any:
        """A pandas data frame with a row for each cluster in use, indexed by its column in `encoder`.

        It has the cluster's `mass`, a list of its `top` heaviest `members` (all with None), its likeliest
        label, `prediction`, and the `probability` of that. With tasks or side information the last two come
        once for each z, as in `prediction_weekend`. The members are the inputs whose likeliest cluster it
        is, or, if there are none, those with a chance of at least 0.5%. The duplicates that a local solver
        can leave are listed apart.

        >>> import ibjax
        >>> ibjax.quantize([[9, 1], [2, 8], [14, 6]], 2).clusters().round(2).reset_index()
           cluster  mass members  prediction  probability
        0        0  0.75  [2, 0]           0         0.77
        1        1  0.25     [1]           1         0.80
        """
        return NamedClusters.of(self).frame_of_clusters(None if top is None else as_count("top", top))

    def to_frame(self) -> Any:
        """A pandas data frame with one row for each point, and a column for each scalar field.

        Sweeps under `vmap` also get the column "batch", which numbers them.
        """
        import pandas as pd

        frame = pd.DataFrame({name: np.ravel(np.asarray(getattr(self, name))) for name in _COLUMNS})
        if self.lam.ndim > 1:
            frame.insert(0, "batch", np.arange(self.lam.size) // self.lam.shape[-1])
        return frame.assign(status=[Status(code).name for code in frame["status"]])

    def _repr_html_(self) -> str:
        is_small = self._n_rows * self.cluster_mass.size <= _MOST_SHOWN_CELLS
        has_clusters = not self.lam.ndim and is_small and np.isfinite(self.objective)
        figures = self.to_frame().drop(columns=["risk", "converged", "steps"])
        return html_tables(repr(self), figures, *([self.clusters()] if has_clusters else []))

    def __repr__(self) -> str:
        shown = (self.lam, self.rate, self.relevance, self.n_active, self.status, self.converged)
        if is_traced(shown) or not all(isinstance(part, Array | np.ndarray) for part in shown):
            return "Solution(traced)"
        lam, rate, relevance, n_active, status, converged = map(np.asarray, shown)
        if lam.ndim:
            span = (
                f", lam {lam.min():.4g} to {lam.max():.4g}, rate up to {rate.max():.4g}" if lam.size else ""
            )
            return f"Solution({lam.size} points{span}, {converged.sum()} converged)"
        figures = f"lam={lam:.4g}, rate={rate:.4g}, relevance={relevance:.4g}, n_active={n_active}"
        return f"Solution({figures}, status={Status(int(status)).name})"


def attach(solution: Solution, table: Any, labels: Labels) -> Solution:
    """Add what compiled code leaves out: the labels, and the table that a lazy encoder needs."""
    encoder: Any = solution._encoder
    if isinstance(encoder, tuple):
        encoder = LazyEncoder(encoder, table, np.zeros((), table.dtype))  # type: ignore[arg-type]
    return replace(solution, _encoder=encoder, labels=labels)
