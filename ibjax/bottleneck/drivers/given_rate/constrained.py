"""Blahut-Arimoto under a constraint, for a mixture that takes more clusters than are allowed.

With a limit on clusters the curve is not concave, and no β reaches its dents. So each step picks the β whose
encoder just meets the goal. The step's bounds on rate and relevance hold for any state, so every iterate
meets the goal once one has, and the score never falls.
"""

from functools import partial
from typing import Any

import numpy as np
from jax import Array

from ibjax.bottleneck.drivers.given_rate.bracket import Curve, Goal
from ibjax.bottleneck.drivers.given_rate.mixing import Clusters
from ibjax.bottleneck.model.rule import DirectRule, Source
from ibjax.fixed_point.ascent import ascend
from ibjax.numerics import xp
from ibjax.numerics.safe import LN2
from ibjax.runtime import engine
from ibjax.shannon.tilting import AT_COST, AT_RATE, CostGoal, excess_over_least
from ibjax.tables import kernel
from ibjax.tables.base import Table

SCREENING_STEPS, N_REFINED, MOST_STEPS = 24, 4, 2000
"""Every start takes the first number of steps, and so many of the best go on."""
RANDOM_STARTS, RANDOM_CELLS = 24, 10**5
"""Local optima are common under a limit. A tall table gets fewer starts, of so many entries between them."""
MISS = 1e3
"""The score that a start loses for each bit by which it misses the goal: more than any bit can gain."""


def best_within_limit(
    curve: Curve, goal: Goal, starts: list[np.ndarray], width: int, beta: float
) -> tuple[Clusters, int, bool]:
    """The best from these encoders and some random ones; the steps taken; and whether it converged."""
    table, rng = curve.problem.table, np.random.default_rng(int(curve.options.seed))
    n_random = min(RANDOM_STARTS, RANDOM_CELLS // (table.shape[0] * width))
    drawn = rng.dirichlet(np.full(width, 0.3), (len(starts) + n_random, table.shape[0]))
    for own, start in zip(drawn, starts, strict=False):
        own[:] = 0.999 * np.pad(start, [(0, 0), (0, width - start.shape[1])]) + 0.001 * own
    clusters = [Clusters.of(table, own) for own in drawn]
    # The margin covers the rounding of the search for β.
    aim = goal.tightened(goal.window(curve.tol, beta) / 200)
    move = partial(_step, table, aim, clusters[0].row_mass, beta)

    def step(states: Any) -> Any:
        moved = [move(state) for state in np.moveaxis(states, -1, 0)]
        scores = [goal.score(own) + MISS * min(goal.room(own), 0) for own in moved]
        return np.stack([own.state for own in moved], -1), np.array(scores)

    def is_rising(found: Any) -> Any:
        return found.gain > curve.tol / 1000

    states: Any = np.stack([own.state for own in clusters], -1)
    most = min(MOST_STEPS, int(curve.options.limits.max_steps))
    found, screening = ascend(step, states, min(SCREENING_STEPS, most), is_rising)
    found, refining = ascend(step, found.image[..., np.argsort(-found.value)[:N_REFINED]], most, is_rising)
    best = found.take(found.value.argmax())
    return move(best.best), int(screening * len(clusters) + refining * len(found.value)), not is_rising(best)


def _step(table: Table, goal: Goal, row_mass: Any, beta: Any, state: Any) -> Clusters:
    """The encoder softmax(share + β·gain) at the β that meets the goal, which is near `beta`."""
    work = engine.Work(table.shape[0] * state.shape[-1])
    share, gain = engine.fetch(_row_factors, table, state.astype(table.dtype), work=work)
    least, unit, excess = excess_over_least(-gain, xp.TRUE, 0 * gain)
    value = goal.value * LN2 if goal.on_rate else (-row_mass @ least - goal.value * LN2) / unit
    kind: Any = AT_RATE if goal.on_rate else AT_COST
    with np.errstate(all="ignore"):
        tilted = CostGoal(row_mass, excess, xp.TRUE, kind, xp.maximum(value, 0), beta * unit).tilt(share)
    return Clusters.of(table, np.asarray(tilted.encoder))


def _row_factors(table: Table, state: Array) -> tuple[Array, ...]:
    """The direct rule's logits [X, U] are the first of these plus β times the second."""
    rule = DirectRule(Source.of(table), state.dtype.type(1), state.dtype.type(1))
    rows, factors = rule.source.rows, [xp.broadcast_to(part, state.shape) for part in rule.log_factors(state)]
    return tuple(
        map(
            rows.unpad,
            kernel.per_row(rows, lambda block: [block.average(kernel.flat(part)) for part in factors]),
        )
    )
