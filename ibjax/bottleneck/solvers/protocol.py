"""What a solver is handed, and what it gives back."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

import jax
from jax import Array

from ibjax.bottleneck.model.rule import DirectRule, count_live
from ibjax.bottleneck.pricing.carried import CarriedCandidates
from ibjax.bottleneck.pricing.starts import probe_counts
from ibjax.fixed_point.update import Limits, Progress
from ibjax.numerics import xp
from ibjax.runtime.engine import Work

USUAL_STEPS = 100


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Options:
    """The checked options of a solve. Compiled code is specialised to the static ones."""

    solver: "Solver" = field(metadata={"static": True})
    n_clusters: int = field(metadata={"static": True})
    history: int | None = field(metadata={"static": True})
    may_widen: bool = field(metadata={"static": True})
    """Whether `n_clusters` is a default that can bind. A point at which it does has failed."""
    in_float64: bool = field(metadata={"static": True})
    """Whether a plain call must work in float64."""
    limits: Limits
    precision: Array
    """The rounding of the user's table, which may be coarser than that of the arithmetic."""
    seed: Array
    has_key: Array
    state: Array
    """[Y, Z, U]: that of the user's `init` or of a sweep's last point, to start from; or zeros."""
    encoder: Array | None
    """[X, U]: `init` itself, for a solver that does not start from a state."""
    is_trivial: Array
    """Whether the constant encoder was best at a larger β, and so is best here."""
    candidates: CarriedCandidates | None
    """From a sweep's last point."""


class Outcome(NamedTuple):
    state: Array
    """[Y, Z, U]. Empty clusters at its end may be left out, as long as one of them stays."""
    encoder: Array | None
    """[X, U], from a solver that carries its own; otherwise the state gives the encoder."""
    leader: Array
    """[U]: the cluster that each is a duplicate of, or itself."""
    n_active: Array
    converged: Array
    bound: Array
    """The estimated upper bound on the optimum, as a merit."""
    progress: Progress
    labels: Array | None = None
    """[X]: each row's cluster, where a solver has placed it; otherwise `UNPLACED`."""
    may_mix: Array = xp.FALSE
    """Whether the encoder stays random at λ = 1, where it is otherwise rounded to a hard one."""
    limit_active: Array = xp.FALSE
    """Whether more clusters than the limit asked for a place. The best within it may still use fewer."""
    candidates: CarriedCandidates | None = None

    @classmethod
    def of_distinct(cls, state: Array, converged: Array, bound: Array, progress: Progress) -> "Outcome":
        """Of a state that has no duplicates."""
        return cls(
            state, None, xp.arange(state.shape[-1], state), count_live(state), converged, bound, progress
        )


class Solver(ABC):
    """A frozen dataclass, since compiled code is specialised to it."""

    default_max_steps: ClassVar[int]
    continues: ClassVar[bool] = False
    """Whether it seeks the optimum from any start. A sweep then passes each point's state on to the next."""
    _persists: ClassVar[bool] = True
    """Whether a rugged table gets many more probes before the search gives up."""
    _places_rows: ClassVar[bool] = False
    """Whether its outcome always has labels."""

    @property
    def _carries_encoder(self) -> bool:
        """Whether its outcome has an encoder of its own."""
        return False

    @property
    def _starts_from_encoder(self) -> bool:
        return self._carries_encoder

    def _usual_work(self, n_rows: int, n_columns: int, n_clusters: int) -> Work:
        """Of one point."""
        widest = max(n_clusters, sum(probe_counts(n_rows, n_clusters)))
        return Work((n_rows + n_columns) * n_clusters, USUAL_STEPS, (n_rows + n_columns + widest) * widest)

    @abstractmethod
    def _run(self, rule: DirectRule, options: Options, progress: Progress) -> Outcome: ...
