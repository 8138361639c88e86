"""The worth of a partition of the rows, and the local moves that raise it.

A partition is one int32 label for each row. Its objective, over β and in nats, is a constant plus the sum
of its clusters' worths.
"""

from typing import NamedTuple

import numpy as np
from jax import Array

from ibjax.bottleneck.model.merging import pool, rank
from ibjax.bottleneck.model.rule import DirectRule, count_live, is_live, slots_in_use
from ibjax.bottleneck.solvers.hard.runs import mirrored
from ibjax.fixed_point.update import Limits
from ibjax.numerics import flow, xp
from ibjax.numerics.noise import fold_in, uniform
from ibjax.numerics.safe import LN2, epsilon, floor, log_share, normalise, safe_log
from ibjax.runtime.engine import Work
from ibjax.tables import kernel
from ibjax.tables.base import Block

SLOTS_AT_ONCE = 32
"""Moves are priced for this many clusters at a time, so that the unused slots cost little."""
PASSES_A_PRICING = 3
"""The moves are priced in about one step of this many; the others only try them."""
LEAST_SHARE = 1e-3
"""Of the rows that gain by moving. Below it, only the best one moves."""


class Partition(NamedTuple):
    labels: Array
    state: Array

    @classmethod
    def of(cls, rule: DirectRule, labels: Array, width: int) -> "Partition":
        return cls(
            labels, rule.source.state_of(lambda _, own: xp.one_hot(own, width, rule.beta.dtype), labels)
        )

    @classmethod
    def nearest(cls, rule: DirectRule, state: Array) -> "Partition":
        """Each row goes to the cluster of `state` that scores it highest."""
        weights = kernel.flat(rule.weights(state))
        labels = kernel.per_row(rule.source.rows, lambda block: xp.argmax(block.average(weights), 1))
        return cls.of(rule, labels, state.shape[-1])

    def pooled(self, target: Array) -> "Partition":
        """With each cluster moved to the slot that `target` [U] names for it."""
        return Partition(target[self.labels], pool(self.state, target))

    def by_falling(self, score: Array) -> "Partition":
        return self.pooled(rank(score))

    @property
    def mass(self) -> Array:
        return self.state.sum((0, 1))


def work_of_moves(n_rows: int, n_columns: int, n_clusters: int, passes: int) -> Work:
    """Moves are priced cell by cell."""
    cells = n_rows * n_columns * min(n_clusters, SLOTS_AT_ONCE)
    return Work(cells // PASSES_A_PRICING, passes, max(cells, (n_rows + n_columns + n_clusters) * n_clusters))


def _worth_terms(state: Array, beta: Array) -> Array:
    return state * (log_share(normalise(state, 0), 0) + safe_log(state.sum(0, keepdims=True)) / beta)


def worth(state: Array, beta: Array) -> Array:
    """Each cluster's share of −H(Y|U,Z) − H(U,Z) / β. The clusters are on the axes after Y and Z."""
    return _worth_terms(state, beta).sum((0, 1))


def gain_of(new: Array, old: Array, beta: Array) -> Array:
    """The rise in worth between two states. Taken cell by cell, it keeps more digits."""
    return (_worth_terms(new, beta) - _worth_terms(old, beta)).sum()


def _past_linear(share: Array, present: Array, signed_mass: Array) -> Array:
    """How much q·log q grows when a cell's mass is added or taken, less the part that is linear in it."""
    change = share * signed_mass
    return (present + change) * xp.log1p(xp.maximum(change / present, epsilon(present.dtype) - 1))


def best_moves(rule: DirectRule, now: Partition) -> tuple[Array, Array]:
    """For each row, the best other cluster and the exact gain of moving there alone; 0 if within rounding."""
    n_labels, n_tasks, width = now.state.shape
    dtype, task_weight, size = now.state.dtype, 1 - 1 / rule.beta, min(width, SLOTS_AT_ONCE)
    tasks = xp.tile(xp.eye(n_tasks, now.state), (n_labels, 1))

    def try_slots(turn: Array, found: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        slots = xp.minimum(turn * size, width - size) + xp.arange(size, now.state)
        state = now.state[..., slots]
        cells, by_task = (xp.at_least(part, floor(dtype)) for part in (state, state.sum(0, keepdims=True)))
        weights = kernel.flat(xp.log(cells) - task_weight * xp.log(by_task))

        def visit(block: Block, labels: Array, target: Array, joining: Array, leaving: Array) -> tuple:
            own = labels[:, None] == slots[None, :]
            signed = xp.where(own, -1, 1) * block.mass[:, None]
            side = xp.ones_like(tasks[:1]) if n_tasks == 1 else block.average(tasks)
            change = signed * block.average(weights) + block.sum_cells(
                _past_linear, kernel.flat(cells), signed
            )
            change -= task_weight * _past_linear(side[:, :, None], by_task, signed[:, None, :]).sum(1)
            joins = xp.where(own, -np.inf, change)
            return (
                xp.where(joins.max(1) > joining, slots[joins.argmax(1)], target),
                xp.maximum(joins.max(1), joining),
                xp.maximum(xp.where(own, change, -np.inf).max(1), leaving),
            )

        return kernel.per_row(rule.source.rows, visit, now.labels, *found)

    mass = rule.source.row_mass()
    # One empty slot stands for all of them.
    n_turns = -(-xp.minimum(slots_in_use(now.state) + 1, width) // size)
    start = (now.labels, mass - np.inf, mass - np.inf)
    target, joining, leaving = flow.repeat(n_turns, try_slots, start)
    return target, xp.where(joining + leaving > 64 * epsilon(dtype) * mass, joining + leaving, 0)


def merged(rule: DirectRule, now: Partition) -> tuple[Partition, Array]:
    """Join the pairs of clusters that gain most from each other; also returns whether there were any."""
    state, own = now.state, xp.arange(now.state.shape[-1], now.state)
    alone, live = worth(state, rule.beta), is_live(state).ravel()

    def pair_with(cluster: Array, best: tuple[Array, Array]) -> tuple[Array, Array]:
        # Each pair is priced once, so that its two clusters agree on the gain to the last digit.
        others = state[..., : flow.fit(cluster, len(own))]
        together = xp.resized(worth(others + state[..., cluster, None], rule.beta), len(own))
        apart = alone + alone[cluster]
        gains = together - apart - 8 * epsilon(state.dtype) * abs(apart)
        gains = xp.where(live & live[cluster] & (own < cluster), gains, 0)
        offer = xp.where(own == cluster, xp.max(gains), gains)
        partner = xp.where(own == cluster, xp.argmax(gains), cluster)
        return xp.maximum(offer, best[0]), xp.where(offer > best[0], partner, best[1])

    _, partner = flow.repeat(slots_in_use(state), pair_with, (xp.zeros_like(alone), own))
    joins = (partner[partner] == own) & (partner < own)
    target = xp.where(joins, partner, own)
    return now.pooled(target), joins.any()


class LocalSearch(NamedTuple):
    partition: Partition
    share: Array
    done: Array
    steps: Array


class Moves(NamedTuple):
    """What a local search does besides moving single rows."""

    joins: bool = False
    """Join clusters, which gains only below λ = 1."""
    mirrors: bool = False
    """Move each row's mirror image with it."""


def local_search(
    rule: DirectRule, start: Partition, limits: Limits, steps: Array, seed: Array, moves: Moves
) -> LocalSearch:
    """Move rows until no single move gains."""
    width = start.state.shape[-1]
    rows = rule.source.rows
    index = kernel.per_row(rows, lambda block: block.index)

    def placed(labels: Array) -> Partition:
        return Partition.of(
            rule, rows.pad(mirrored(rows.unpad(labels), width)) if moves.mirrors else labels, width
        )

    def advance(run: LocalSearch) -> LocalSearch:
        # Where clusters come and go, the live ones are kept first, so that few slots are priced.
        now = run.partition.by_falling(run.partition.mass) if moves.joins else run.partition
        target, gain = best_moves(rule, now)
        if moves.joins:
            # Rows that would rather be alone go to different empty slots.
            n_live = count_live(now.state)
            # One that is alone already seems to gain by rounding, and would take another's slot.
            is_alone = now.mass[now.labels] * (1 - 8 * epsilon(gain.dtype)) <= rule.source.row_mass()
            gain = xp.where(is_alone & (target >= n_live), 0, gain)
            place = rows.pad(rows.unpad((target >= n_live) & (gain > 0)).cumsum(dtype=np.int32))
            target = xp.where(target < n_live, target, n_live + place % xp.maximum(width - n_live, 1))
        gain = xp.where(index < rows.n_rows // 2, gain, 0) if moves.mirrors else gain
        draw = uniform(fold_in(seed, run.steps), index, gain.dtype)
        draw = xp.where(gain > 0, xp.set_at(draw, gain.argmax(), -1), 2)

        # Moves made together can undo each other. The best one alone cannot fail, but for rounding.
        def attempt(trial: LocalSearch) -> LocalSearch:
            share = xp.where(trial.share < LEAST_SHARE, 0, trial.share)
            moved = placed(xp.where(draw < share, target, now.labels))
            # Two lone rows can swap clusters for ever, on a gain that is only rounding.
            rose = gain_of(moved.state, now.state, rule.beta) > gain.max() / 4 + epsilon(gain.dtype)
            share = xp.where(rose, xp.clip(2 * share, 0.25, 1), xp.where(share > 0, share / 3, -1))
            return LocalSearch(flow.select(rose, moved, now), share, rose, trial.steps + 1)

        worthwhile = gain.sum() > limits.tol * xp.where(limits.tol_is_default, 0.01, 1) * LN2
        trial = flow.while_loop(
            lambda trial: worthwhile & ~trial.done & (trial.share >= 0),
            attempt,
            run._replace(partition=now, steps=run.steps + 1),
        )
        partition, changed = trial.partition, trial.done
        if moves.joins:
            partition, changed = flow.when(~changed, lambda: merged(rule, now), (partition, changed))
        return LocalSearch(partition, xp.where(trial.done, trial.share, 1), ~changed, trial.steps)

    start = placed(start.labels) if moves.mirrors else start
    first = LocalSearch(start, start.state.dtype.type(1), xp.FALSE, steps)
    return flow.while_loop(lambda run: ~run.done & (run.steps < limits.max_steps), advance, first)
