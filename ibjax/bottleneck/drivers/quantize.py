"""The most relevant hard encoder with a given number of clusters."""

from dataclasses import dataclass
from typing import Any, ClassVar

import jax.numpy as jnp
from jax import Array, lax

from ibjax.bottleneck.drivers.solve import solve
from ibjax.bottleneck.model.rule import DirectRule, is_live
from ibjax.bottleneck.model.solution import Solution
from ibjax.bottleneck.solvers.hard import exact
from ibjax.bottleneck.solvers.hard.annealing import anneal
from ibjax.bottleneck.solvers.hard.partition import Partition, merged
from ibjax.bottleneck.solvers.hard.search import best_partition, by_falling_mass
from ibjax.bottleneck.solvers.protocol import Found, Outcome, Solver, Start
from ibjax.fixed_point.update import Limits, Progress
from ibjax.numerics.checks import as_count


def quantize(
    problem: Any, n_clusters: int, *, key: Any = None, tol: float | None = None, max_steps: int | None = None
) -> Solution:
    """The hard encoder with at most `n_clusters` clusters and the most relevance I(Y;U|Z), at λ = 1.

    It is exact for a table of at most 12 rows, and for one of shape [X, 2], whose clusters then come in
    order of rising p(y = 1|u). Any other table is annealed and then improved by local moves, and its
    clusters come in order of falling mass. `gap` is the relevance lost. Works under `jit`, `vmap` and `grad`.

    Args:
        problem: a `Problem`, or a table [X, Y] or [X, Y, Z].
        n_clusters: the most clusters U to use. Clusters that predict alike are joined.
        key: a JAX key or an integer. Without one the call is still deterministic.
        tol: stop when all moves of single rows together gain under this many bits; 1e-10 in float64 and
            1e-6 in float32.
        max_steps: the most passes over the table.

    >>> found = quantize([[9, 1], [2, 8], [7, 3], [1, 9]], 2)
    >>> found.encoder.argmax(1).tolist(), round(float(found.relevance), 4)
    ([0, 1, 0, 1], 0.3323)
    """
    n_clusters = as_count("n_clusters", n_clusters)
    return solve(
        problem, 1.0, n_clusters=n_clusters, solver=_Quantizer(), key=key, tol=tol, max_steps=max_steps
    )


@dataclass(frozen=True)
class _Quantizer(Solver):
    """At λ = 1 the rule's β is large but finite, which breaks ties in favour of fewer clusters."""

    default_max_steps: ClassVar[int] = 100_000

    def _run(self, rule: DirectRule, start: Start, limits: Limits, progress: Progress) -> Outcome:
        source, width = rule.source, start.state.shape[-1]
        converged, steps = jnp.array(True), progress.steps
        if source.marginal.shape[:2] == (2, 1):
            state = _without_duplicates(rule, source.rows.pad(exact.best_intervals(source, width)), width)
            state = state[..., jnp.argsort(~is_live(state).ravel(), stable=True)]
        elif exact.has_few_rows(source):
            state = by_falling_mass(exact.best_subsets(rule, width))
        elif width >= source.rows.n_rows:
            own = source.rows.pad(jnp.arange(source.rows.n_rows, dtype=jnp.int32))
            state = by_falling_mass(_without_duplicates(rule, own, width))
        else:
            state, steps = anneal(rule, width, start.seed, limits.max_steps // 2)
            state, _, converged, steps = best_partition(rule, [state], limits, steps, start.seed)
            state = by_falling_mass(state)
        found = Found(state, None, jnp.arange(width, dtype=jnp.int32))
        progress = progress._replace(steps=jnp.minimum(steps, limits.max_steps))
        return Outcome(found, is_live(state).sum(dtype=jnp.int32), converged, rule.beta * jnp.inf, progress)


def _without_duplicates(rule: DirectRule, labels: Array, width: int) -> Array:
    start = (Partition.of(rule, labels, width), jnp.array(True))
    return lax.while_loop(lambda carry: carry[1], lambda carry: merged(rule, carry[0]), start)[0].state
