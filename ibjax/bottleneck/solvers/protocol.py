"""What `solve` hands a solver, and what it gets back."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from ibjax.bottleneck.gap.probes import upper_bound
from ibjax.bottleneck.model.merging import is_redundant, leaders, link
from ibjax.bottleneck.model.rule import DirectRule, growth_of
from ibjax.fixed_point.newton import residual_of
from ibjax.fixed_point.update import Limits, Progress
from ibjax.numerics.noise import uniform_rows
from ibjax.numerics.safe import normalise
from ibjax.tables.base import Block, Rows


class Start(NamedTuple):
    encoder: Array | None
    """[X, U]: the user's `init`."""
    state: Array
    """[Y, Z, U]: the neighbouring solution of a sweep, or zeros."""
    seed: Array
    has_key: Array
    is_trivial: Array | np.bool_ = np.False_
    """Whether the constant encoder was best at a larger β, and so is best here."""


class Found(NamedTuple):
    state: Array
    encoder: Array | None
    """Per row, from a solver that carries its own; otherwise the state gives the encoder."""
    leader: Array
    """[U]: the cluster that each is a duplicate of, or itself."""


class Outcome(NamedTuple):
    found: Found
    n_active: Array
    converged: Array
    bound: Array
    """The estimated upper bound on the optimum, as a merit."""
    progress: Progress


class Solver(ABC):
    """A frozen dataclass: it is a static argument of the compiled solve."""

    default_max_steps: ClassVar[int]
    continues: ClassVar[bool] = False
    """Whether a sweep should pass each point's state on to the next."""

    @abstractmethod
    def _run(self, rule: DirectRule, start: Start, limits: Limits, progress: Progress) -> Outcome: ...


def starting_encoder(rows: Rows, start: Start, block: Block, given: Array | None) -> Array:
    """The block's rows of the start that all local solvers share.

    The uniform encoder is a fixed point at every λ, so a start must break the symmetry. A key gives rows
    drawn evenly from the simplex. With no key and enough clusters, each row leans to a cluster of its own.
    """
    if given is not None:
        return given
    width, dtype = start.state.shape[-1], start.state.dtype
    drawn = normalise(-jnp.log(uniform_rows(start.seed, block.index, width, dtype)), 1)
    if width < rows.n_rows:
        return drawn
    own = (block.index[:, None] == jnp.arange(width)[None, :]).astype(dtype)
    return jnp.where(start.has_key, drawn, 0.9 * own + 0.1 * drawn)


def whole_starting_encoder(rows: Rows, start: Start) -> Array:
    given = None if start.encoder is None else rows.pad(start.encoder)
    return rows.scan(lambda block, own: (None, starting_encoder(rows, start, block, own)), given)[1]


def local_outcome(
    rule: DirectRule,
    state: Array,
    encoder: Array | None,
    converged: Array,
    start: Start,
    limits: Limits,
    progress: Progress,
) -> Outcome:
    """Count the distinct clusters of a local solver's result, and estimate what it missed."""
    point = rule(state)
    # Duplicates agree only as closely as the solve converged.
    tol = jnp.clip(residual_of(point), limits.tol, jnp.maximum(limits.tol, 1e-4))
    links = link(state, rule.beta, growth_of(point), tol)
    redundant = is_redundant(links, tol)
    found = Found(state, encoder, leaders(links, redundant))
    n_active = (~redundant).sum(dtype=jnp.int32)
    return Outcome(found, n_active, converged, upper_bound(rule, state, start.seed, limits.tol), progress)
