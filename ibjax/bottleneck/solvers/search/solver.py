"""The default solver."""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import jax.numpy as jnp
from jax import Array, lax

from ibjax.bottleneck.model.rule import DirectRule
from ibjax.bottleneck.solvers.protocol import Found, Outcome, Solver, Start
from ibjax.bottleneck.solvers.search import moves, rounds
from ibjax.bottleneck.solvers.search.rounds import Plan, Search
from ibjax.fixed_point.newton import per_component
from ibjax.fixed_point.update import Limits, Progress
from ibjax.numerics.safe import LN2
from ibjax.tables import kernel

QUICK_GROWTH = 64
"""With at most this many rows, the search always starts from one cluster."""


@dataclass(frozen=True)
class ClusterSearch(Solver):
    """The global solver: converge, merge, drop, add the clusters that the gap search finds, and repeat.

    It ends when no cluster is worth adding, so that `gap` is near zero. Where `n_clusters` binds it swaps
    clusters instead, and `limit_binds` is set. Clusters come in order of falling mass.

    >>> import ibjax
    >>> found = ibjax.solve([[1, 0, 1], [0, 0, 1], [0, 1, 1]], beta=2.5, solver=ClusterSearch())
    >>> round(float(found.rate), 6), bool(found.gap < 1e-8)
    (0.8, True)
    """

    default_max_steps: ClassVar[int] = 50_000
    continues: ClassVar[bool] = True

    def _run(self, rule: DirectRule, start: Start, limits: Limits, progress: Progress) -> Outcome:
        source, n_clusters = rule.source, start.state.shape[-1]
        n_rows, n_columns = source.rows.n_rows, source.marginal.size

        def first_state() -> Array:
            if start.encoder is not None:
                return source.joint_of(source.rows.pad(start.encoder))
            return _cold_state(rule, n_clusters)

        state = lax.cond(start.state.any(), lambda: start.state, first_state)

        # An optimum needs no more clusters than rows. The spare slots hold newcomers while they compete.
        limit = min(n_clusters, n_rows)
        held = limit if start.encoder is None else n_clusters
        capacity = held + max(4, min(held // 8, 16))
        work = n_rows * n_columns * capacity
        plan = Plan(rule, limits, start.seed, limit, max(1, min(int((3e7 / work) ** 0.5), 128)))
        run = rounds.begin(plan, _resized(state, capacity), progress)
        run = _run_rounds(plan, run._replace(done=limits.max_steps <= 0), _widths(capacity, work))

        found = Found(_resized(run.best, n_clusters), None, jnp.arange(n_clusters, dtype=jnp.int32))
        converged = run.best_is_precise & ~(
            (run.phase == rounds.CLOSING) & (run.progress.steps >= limits.max_steps)
        )
        progress = run.progress._replace(steps=jnp.minimum(run.progress.steps, limits.max_steps))
        return Outcome(found, moves.count_live(run.best), converged, run.bound, progress)


def _cold_state(rule: DirectRule, n_clusters: int) -> Array:
    """One cluster; or, to spare a long growth, a cluster for each row if that is nearly the optimum."""
    source, constant = rule.source, rule.source.constant_state(n_clusters)
    if not QUICK_GROWTH < source.rows.n_rows <= n_clusters:
        return constant
    apart = source.joint_of(source.rows.pad(jnp.eye(source.rows.n_rows, n_clusters, dtype=constant.dtype)))
    # An entry that starts at zero would stay there.
    done = kernel.assign(source.rows, rule.weights(apart + 1e-3 * per_component(apart) * source.marginal))
    most = (rule.beta - 1) * source.information() * LN2
    suits = (done.mean_log_norm > 0.8 * most) & (done.variance.sum() < 0.05)
    return jnp.where(suits, done.joint, constant)


def _widths(capacity: int, work: int) -> list[int]:
    """The numbers of slots to compile. Each costs seconds, so only a large problem gets narrow ones."""
    widths = [capacity]
    # Matrix products work on tiles of 16 columns, so a width in between costs as much as the next.
    while work * widths[0] >= 2**22 * capacity and widths[0] >= 80 and len(widths) < 3:
        widths.insert(0, round(widths[0] / 64) * 16)
    return widths


def _resized(state: Array, width: int) -> Array:
    return jnp.pad(state[..., :width], [(0, 0), (0, 0), (0, max(width - state.shape[-1], 0))])


def _run_rounds(plan: Plan, run: Search, widths: list[int]) -> Search:
    """Run each round at the least width that meets its demand.

    A loop for each width, unlike a `switch`, costs nothing under `vmap` where no lane needs that width.
    """
    if len(widths) == 1:
        return lax.while_loop(lambda run: ~run.done, partial(rounds.advance, plan), run)

    def at_width(run: Search, width: int) -> Search:
        return run._replace(state=_resized(run.state, width), best=_resized(run.best, width))

    def needs(level: int, run: Search) -> Array:
        return ~run.done & (sum(run.demand + 2 > width for width in widths[:-1]) == level)

    def visit_widths(run: Search) -> Search:
        for level, width in enumerate(widths):
            ran = lax.while_loop(partial(needs, level), partial(rounds.advance, plan), at_width(run, width))
            ran = at_width(ran, widths[-1])
            fitted = needs(level, run)
            run = ran._replace(
                state=jnp.where(fitted, ran.state, run.state), best=jnp.where(fitted, ran.best, run.best)
            )
        return run

    return lax.while_loop(lambda run: ~run.done, visit_widths, run)
