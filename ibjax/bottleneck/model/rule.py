"""The direct rule as a fixed-point update. Its state is the joint q(y,z,u), of shape [Y, Z, U]."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jax import Array

from ibjax.bottleneck.model.tradeoff import Tradeoff
from ibjax.fixed_point.newton import per_component, residual_of
from ibjax.fixed_point.update import Operator, Point
from ibjax.numerics import flow, xp
from ibjax.numerics.safe import LN2, divide, epsilon, floor, floored, normalise, safe_divide, safe_log
from ibjax.tables import kernel
from ibjax.tables.base import Block, Rows, Table


class Source(NamedTuple):
    """A table laid out for passes, with its marginal."""

    rows: Rows
    marginal: Array
    """p(y,z) as [Y, Z, 1]."""
    task_mass: Array
    """p(z) as [1, Z, 1]."""
    label_prior: Array
    """p(y|z) as [Y, Z, 1]; p(y) for an empty task."""

    @classmethod
    def of(cls, table: Table) -> "Source":
        rows = table.rows()
        marginal = kernel.column_mass(rows).reshape(*table.shape[1:], 1)
        task_mass = xp.sum(marginal, 0, True)
        return cls(rows, marginal, task_mass, safe_divide(marginal, task_mass, xp.sum(marginal, 1, True)))

    def state_of(self, encode: Callable[..., Array], *own: Array) -> Array:
        """The state of the encoder `encode(block, *its rows of own)`."""
        joint = kernel.total(self.rows, lambda block, *own: block.joint(encode(block, *own)), *own)
        return joint.reshape(*self.marginal.shape[:2], -1)

    def joint_of(self, encoder: Array) -> Array:
        """The state of a per-row encoder."""
        return self.state_of(lambda _, part: part, encoder)

    def row_mass(self) -> Array:
        """p(x), per row."""
        return kernel.per_row(self.rows, lambda block: block.mass)

    def cells(self) -> Array:
        """p(y,z,x), which is the state of the encoder that gives each row a cluster of its own."""
        rows, marginal = self.rows, self.marginal
        if rows.n_rows <= marginal.size:
            return self.state_of(lambda block: xp.one_hot(block.index, rows.n_rows, marginal.dtype))
        basis = xp.eye(marginal.size, marginal)
        cells = kernel.per_row(rows, lambda block: block.average(basis) * block.mass[:, None])
        return rows.unpad(cells).T.reshape(*marginal.shape[:2], -1)

    def constant_state(self, width: int) -> Array:
        return xp.resized(self.marginal, width)

    def divergences(self, block: Block) -> tuple[Array, Array]:
        """For each row, in nats: KL(p(z|x) ‖ p(z)), and the mean over z of KL(p(y|x,z) ‖ p(y|z))."""
        joint_entropy, task_entropy = block.label_entropy(self.marginal.shape[1])
        priors = xp.concatenate([xp.broadcast_to(self.task_mass, self.marginal.shape), self.label_prior], -1)
        cross = -block.average(kernel.flat(safe_log(priors)))
        return cross[:, 0] - task_entropy, cross[:, 1] - (joint_entropy - task_entropy)

    def information(self) -> Array:
        """I(X;Y|Z) in bits: the most relevance there is."""
        return kernel.total(self.rows, lambda block: xp.vdot(block.mass, self.divergences(block)[1])) / LN2


class Cache(NamedTuple):
    weights: Array
    label_gain: Array
    encoder: Array | None
    log_norm: Array


class DirectRule(NamedTuple):
    """q ↦ Bᵀ softmax(A W(q)), with W = log q(u|z) + β log[q(y|u,z) / p(y|z)].

    Dividing by p(y|z) changes no encoder. It keeps the logits small, and it makes the merit Σ p(x) log N(x)
    equal to G(q) / (1 − λ), in nats.
    """

    source: Source
    beta: Array
    alpha: Array

    @classmethod
    def of(cls, table: Table, tradeoff: Tradeoff) -> "DirectRule":
        return cls(Source.of(table), tradeoff.working_beta, tradeoff.working_alpha)

    @property
    def plain(self) -> "DirectRule":
        """At α = 1, as a constant that the compiler can fold away."""
        return self._replace(alpha=self.beta.dtype.type(1))

    def log_factors(self, state: Array, task_mass: Array | None = None) -> tuple[Array, Array]:
        """log q(u|z) and log[q(y|u,z) / p(y|z)]. The p(z) that divides is the state's own unless given."""
        state = floored(state)
        by_task = xp.sum(state, 0, True)
        total = xp.sum(by_task, -1, True) if task_mass is None else floored(task_mass)
        labels = divide(state, by_task)
        return xp.log(divide(by_task, total)), xp.log(divide(labels, floored(self.source.label_prior)))

    def weights(self, state: Array) -> Array:
        return self._weights(state, *self.log_factors(state))

    def _weights(self, state: Array, log_share: Array, label_gain: Array) -> Array:
        # −inf would turn the product with A into NaN; this is far below any live cluster's logit.
        empty = 4 * (1 + self.beta) * math.log(floor(state.dtype))
        return xp.where(is_live(state), log_share + self.beta * label_gain, empty) / self.alpha

    def in_bits(self, merit: Array) -> Array:
        return merit / ((1 + self.beta) * LN2)

    def __call__(self, state: Array) -> Point:
        log_share, label_gain = self.log_factors(state)
        weights = self._weights(state, log_share, label_gain)
        done = kernel.assign(self.source.rows, weights)
        cache = Cache(weights, label_gain, done.encoder, done.log_norm)
        return Point(state, done.joint, self.alpha * done.mean_log_norm, cache, done.variance / self.alpha)

    def metric(self, scale: Array, power: float = 1) -> Operator:
        labels, on_labels, on_tasks = (
            normalise(scale, 0),
            (self.beta / self.alpha) ** power,
            self.alpha**-power,
        )

        def apply(change: Array) -> Array:
            shared = xp.dot_columns(labels, change)[None]
            return on_labels * (change - shared) + on_tasks * shared

        return apply

    def respond(self, point: Point, push: Array) -> Array:
        return kernel.respond(self.source.rows, point.cache.weights, point.cache.encoder, push)

    def error(self, point: Point, remaining: Array) -> Array:
        # At a fixed point f is stationary, so the rate moves β times as far as the relevance.
        rate_change = self.beta * xp.vdot(remaining, point.cache.label_gain) / LN2
        return xp.maximum(abs(rate_change), residual_of(point))

    def objective(self, point: Point) -> Array:
        """f of the encoder that the state gives, in bits."""
        caught_up = xp.vdot(point.image, self.weights(point.image) - point.cache.weights)
        return self.in_bits(point.merit + self.alpha * caught_up)

    def objective_of(self, state: Array, noise: Array) -> Array:
        """f, in bits, of an encoder that has this state and this H(U|X) in nats."""
        return self.in_bits(self.alpha * (xp.vdot(state, self.weights(state)) + noise))

    @property
    def rounding(self) -> Array:
        return 16 * epsilon(self.beta.dtype) * (1 + self.beta)


def is_live(state: Array) -> Array:
    """[1, 1, U]: the clusters that have mass."""
    return per_component(state) > floor(state.dtype)


def growth_of(point: Point) -> Array:
    """The largest share by which one step would add to a cluster's mass."""
    return xp.max(safe_divide(per_component(point.image), per_component(point.state))) - 1


def count_live(state: Array) -> Array:
    return xp.count(is_live(state))


def slots_in_use(state: Array) -> Array:
    """One past the last cluster that has mass."""
    return xp.max(xp.where(is_live(state).ravel(), np.arange(1, state.shape[-1] + 1, dtype=np.int32), 0))


def trimmed(state: Array, width: int) -> Array:
    """`width` slots; or, where shapes can follow values, those in use and an empty one."""
    return xp.resized(state, flow.fit(slots_in_use(state) + 1, width))
