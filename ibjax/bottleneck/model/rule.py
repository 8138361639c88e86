"""The direct rule as a fixed-point update. Its state is the joint q(y,z,u), of shape [Y, Z, U]."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from ibjax.bottleneck.model.tradeoff import Tradeoff
from ibjax.fixed_point.newton import per_component, residual_of
from ibjax.fixed_point.update import Point
from ibjax.numerics.safe import LN2, at_least, epsilon, floor, normalise, safe_divide, safe_log
from ibjax.tables import kernel
from ibjax.tables.base import Block, Rows, Table


class Source(NamedTuple):
    """A table laid out for passes, with its marginal."""

    rows: Rows
    marginal: Array
    """p(y,z) as [Y, Z, 1]."""

    @classmethod
    def of(cls, table: Table) -> "Source":
        rows = table.rows()
        return cls(rows, kernel.column_mass(rows).reshape(*table.shape[1:], 1))

    @property
    def task_mass(self) -> Array:
        """p(z) as [1, Z, 1]."""
        return self.marginal.sum(0, keepdims=True)

    @property
    def label_prior(self) -> Array:
        """p(y|z) as [Y, Z, 1]; p(y) for an empty task."""
        return normalise(self.marginal, 0, self.marginal.sum(1, keepdims=True))

    def joint_of(self, encoder: Array) -> Array:
        """The state of a per-row encoder."""
        joint, _ = self.rows.scan(lambda block, part: (kernel.joint_of(block, part), None), encoder)
        return joint.reshape(*self.marginal.shape[:2], -1)

    def constant_state(self, width: int) -> Array:
        return self.marginal * (jnp.arange(width) == 0).astype(self.marginal.dtype)[None, None, :]

    def divergences(self, block: Block) -> tuple[Array, Array]:
        """For each row, in nats: KL(p(z|x) ‖ p(z)), and the mean over z of KL(p(y|x,z) ‖ p(y|z))."""
        joint_entropy, task_entropy = block.label_entropy(self.marginal.shape[1])
        priors = jnp.concatenate(jnp.broadcast_arrays(self.task_mass, self.label_prior), axis=-1)
        cross = -block.average(kernel.flat(safe_log(priors)))
        return cross[:, 0] - task_entropy, cross[:, 1] - (joint_entropy - task_entropy)

    def information(self) -> Array:
        """I(X;Y|Z) in bits: the most relevance there is."""
        return self.rows.scan(lambda block: ((block.mass * self.divergences(block)[1]).sum(), None))[0] / LN2


class Cache(NamedTuple):
    weights: Array
    label_gain: Array
    encoder: Array | None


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

    def log_factors(self, state: Array, task_mass: Array | None = None) -> tuple[Array, Array]:
        """log q(u|z) and log[q(y|u,z) / p(y|z)]. The p(z) that divides is the state's own unless given."""
        state = at_least(state, floor(state.dtype))
        by_task = state.sum(0, keepdims=True)
        total = (
            by_task.sum(-1, keepdims=True) if task_mass is None else at_least(task_mass, floor(state.dtype))
        )
        prior = at_least(self.source.label_prior, floor(state.dtype))
        return jnp.log(by_task / total), jnp.log(state / by_task / prior)

    def weights(self, state: Array) -> Array:
        log_share, label_gain = self.log_factors(state)
        # −inf would turn the product with A into NaN; this is far below any live cluster's logit.
        empty = 4 * (1 + self.beta) * jnp.log(jnp.asarray(floor(state.dtype), state.dtype))
        return jnp.where(is_live(state), log_share + self.beta * label_gain, empty) / self.alpha

    def in_bits(self, merit: Array) -> Array:
        return merit / ((1 + self.beta) * LN2)

    def __call__(self, state: Array) -> Point:
        weights = self.weights(state)
        done = kernel.assign(self.source.rows, weights)
        cache = Cache(weights, self.log_factors(state)[1], done.encoder)
        return Point(state, done.joint, self.alpha * done.mean_log_norm, cache, done.variance / self.alpha)

    def metric(self, scale: Array, change: Array, power: float = 1) -> Array:
        shared = (normalise(scale, 0) * change).sum(0, keepdims=True)
        return (self.beta**power * (change - shared) + shared) * self.alpha**-power

    def respond(self, point: Point, push: Array) -> Array:
        return kernel.respond(self.source.rows, point.cache.weights, point.cache.encoder, push)

    def error(self, point: Point, remaining: Array) -> Array:
        # At a fixed point f is stationary, so the rate moves β times as far as the relevance.
        rate_change = self.beta * (remaining * point.cache.label_gain).sum() / LN2
        return jnp.maximum(jnp.abs(rate_change), residual_of(point))

    def objective(self, point: Point) -> Array:
        """f of the encoder that the state gives, in bits."""
        caught_up = (point.image * (self.weights(point.image) - point.cache.weights)).sum()
        return self.in_bits(point.merit + self.alpha * caught_up)

    @property
    def rounding(self) -> Array:
        return 16 * epsilon(self.beta.dtype) * (1 + self.beta)


def is_live(state: Array) -> Array:
    """[1, 1, U]: the clusters that have mass."""
    return per_component(state) > floor(state.dtype)


def growth_of(point: Point) -> Array:
    """[U]: the factor by which one step changes each cluster's mass."""
    return safe_divide(per_component(point.image), per_component(point.state), 1).ravel()
