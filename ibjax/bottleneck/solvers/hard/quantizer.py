"""The solver behind `quantize`."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from jax import Array

from ibjax.bottleneck.model.rule import DirectRule, is_live
from ibjax.bottleneck.solvers.hard import exact
from ibjax.bottleneck.solvers.hard.annealing import anneal
from ibjax.bottleneck.solvers.hard.partition import Partition, merged, work_of_moves
from ibjax.bottleneck.solvers.hard.search import best_partition, by_falling_mass
from ibjax.bottleneck.solvers.protocol import Options, Outcome, Solver
from ibjax.fixed_point.update import Progress
from ibjax.numerics import flow, xp
from ibjax.runtime.engine import Work

USUAL_STEPS = 1000


@dataclass(frozen=True)
class Quantizer(Solver):
    """At λ = 1 the rule's β is large but finite, which breaks ties in favour of fewer clusters."""

    default_max_steps: ClassVar[int] = 100_000

    def _usual_work(self, n_rows: int, n_columns: int, n_clusters: int) -> Work:
        return work_of_moves(n_rows, n_columns, n_clusters, 1 if n_columns == 2 else USUAL_STEPS)

    def _run(self, rule: DirectRule, options: Options, progress: Progress) -> Outcome:
        source, width, limits = rule.source, options.n_clusters, options.limits
        converged, steps = xp.TRUE, progress.steps
        if source.marginal.shape[:2] == (2, 1):
            state = _without_duplicates(rule, source.rows.pad(exact.best_intervals(source, width)), width)
            state = state[..., xp.argsort(~is_live(state).ravel())]
        elif exact.has_few_rows(source):
            state = by_falling_mass(exact.best_subsets(rule, width))
        elif width >= source.rows.n_rows:
            own = source.rows.pad(xp.arange(source.rows.n_rows, source.marginal))
            state = by_falling_mass(_without_duplicates(rule, own, width))
        else:
            state, steps = anneal(rule, width, options.seed, limits.max_steps // 2)
            best = best_partition(rule, [state], limits, progress._replace(steps=steps), options.seed)
            state, converged, steps = by_falling_mass(best.state), best.converged, best.progress.steps
        progress = progress._replace(steps=xp.minimum(steps, limits.max_steps))
        return Outcome.of_distinct(state, converged, rule.beta * np.inf, progress)


def _without_duplicates(rule: DirectRule, labels: Array, width: int) -> Array:
    start = (Partition.of(rule, labels, width), xp.TRUE)
    return flow.while_loop(lambda carry: carry[1], lambda carry: merged(rule, carry[0]), start)[0].state
