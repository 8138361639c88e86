"""What a solver is handed, and what it gives back."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import jax
from jax import Array

from ibjax.bottleneck.model.rule import DirectRule, count_live, trimmed
from ibjax.bottleneck.model.tradeoff import Tradeoff
from ibjax.bottleneck.pricing.starts import batch_parts
from ibjax.bottleneck.solvers.continuation import WarmCandidates, WarmStart
from ibjax.fixed_point.update import Limits, Progress
from ibjax.numerics import xp
from ibjax.runtime.engine import Work

DEFAULT_CLUSTERS = 512
"""Enough for most tables, and still a small state. A plain call widens past it."""
USUAL_STEPS = 100
"""Of a solve, as on the benchmarks' tables."""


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
    init: Array | None
    """The user's encoder, [X, at most U]."""

    def init_state(self, rule: DirectRule) -> Array | None:
        if self.init is None:
            return None
        return xp.resized(rule.source.joint_of(rule.source.rows.pad(self.init)), self.n_clusters)


class Outcome(NamedTuple):
    state: Array
    """[Y, Z, U]. Empty clusters at its end may be left out, as long as one of them stays."""
    leader: Array
    """[U]: the cluster that each is a duplicate of, or itself."""
    n_active: Array
    converged: Array
    bound: Array
    """The estimated upper bound on the optimum, as a merit."""
    progress: Progress
    limit_active: Array
    """Whether the solver is known to have wanted all the clusters allowed. The best may still use fewer."""
    encoder: Array | None = None
    """[X, U], from a solver that carries its own; otherwise the state gives the encoder."""
    labels: Array | None = None
    """[X]: each row's cluster, where a solver has placed it; otherwise `UNPLACED`."""
    may_mix: Array | None = None
    """Whether the encoder stays random at λ = 1, where it is otherwise rounded to a hard one."""
    candidates: WarmCandidates | None = None

    @classmethod
    def of_distinct(
        cls, state: Array, converged: Array, bound: Array, progress: Progress, **others: Any
    ) -> "Outcome":
        """Of a state [Y, Z, U] that has no duplicates."""
        is_full = (count_live(state) >= state.shape[-1]) | others.pop("limit_active", xp.FALSE)
        state = trimmed(state, state.shape[-1])
        leader = xp.arange(state.shape[-1], state)
        return cls(state, leader, count_live(state), converged, bound, progress, is_full, **others)

    def filled(self, other: "Outcome") -> "Outcome":
        """With the optional fields that it lacks taken from `other`."""
        return Outcome._make(given if own is None else own for own, given in zip(self, other, strict=True))


class ClosedForm(NamedTuple):
    """What is known of a point with no iteration."""

    applies: Array
    outcome: Outcome
    """The optimum, if it `applies`. Either way it gives the optional fields that the solver leaves out."""
    lossless_entropy: Array | None = None
    """Where β is so steep that the solver may leave rows together in error: H(U) if it does not, in nats."""


class Solver(ABC):
    """A frozen dataclass, since compiled code is specialised to it. The defaults suit a local solver."""

    default_max_steps: ClassVar[int]

    def _default_clusters(self, n_rows: int, init: Array | None) -> tuple[int, bool]:
        """The limit on clusters when none is given, and whether it may be raised."""
        return (min(n_rows, DEFAULT_CLUSTERS), True) if init is None else (init.shape[1], False)

    def _limits(self, options: Options) -> Limits:
        """With the solver's own default tolerance."""
        return options.limits

    def _warm_start(self, n_rows: int, state: Array, n_points: int) -> WarmStart | None:
        """From `state`, for so many points in a row. None where each point must start afresh."""
        return None

    def _work(self, n_rows: int, n_columns: int, n_clusters: int) -> Work:
        """Of one point."""
        widest = max(n_clusters, sum(batch_parts(n_rows, n_clusters)))
        return Work((n_rows + n_columns) * n_clusters, USUAL_STEPS, (n_rows + n_columns + widest) * widest)

    def _closed_form(
        self, rule: DirectRule, tradeoff: Tradeoff, options: Options, warm: WarmStart | None
    ) -> ClosedForm:
        """The constant encoder, which is best at a small λ."""
        progress = Progress(xp.int32(0), xp.zeros_like(rule.beta, shape=options.history or 0))
        state = rule.source.constant_state(options.n_clusters)
        constant = Outcome.of_distinct(state, xp.TRUE, 0 * rule.beta, progress, may_mix=xp.FALSE)
        return ClosedForm(tradeoff.is_trivial, constant)

    @abstractmethod
    def _run(
        self, rule: DirectRule, options: Options, warm: WarmStart | None, progress: Progress
    ) -> Outcome: ...
