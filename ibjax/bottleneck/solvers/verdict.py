"""Whether a gradient method's encoder is a local optimum.

A small gradient may only mean saturated logits, or a saddle. So the direct rule is run from a copy of the
state, and the curvature is tested where it ends. The optimiser never sees that copy.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from ibjax.bottleneck.model.rule import DirectRule
from ibjax.fixed_point.linear import conjugate_gradients
from ibjax.fixed_point.newton import MAX_PRODUCTS, per_component, residual_of
from ibjax.fixed_point.trust_region import accelerate
from ibjax.fixed_point.update import Limits, Point, Progress
from ibjax.numerics.noise import uniform
from ibjax.numerics.safe import LN2, entropy, epsilon, safe_divide
from ibjax.tables import kernel

FINER = 100
"""The copy converges to the tolerance over this, so that its own error does not count."""
LEAST_BUDGET = 200
"""The copy may take this many steps, and half as many as the optimiser has taken."""
UNSTABLE = 1e-4
"""The growth in one step that marks a saddle. Leaving a flatter one gains about the square of this."""
THOROUGH = 1e-5
"""The share of a random change that may stay unexplored in the test for a saddle."""
NO_RADIUS = 1e9
"""Only negative curvature may stop the test."""
EMPTY = 1e-5
"""However loose the tolerance, a heavier cluster is not taken to be empty."""


class Verdict(NamedTuple):
    is_optimum: Array
    is_saddle: Array
    source: Array
    """[U]: each cluster's own index; but an empty one names the cluster that could split into it."""


def judge(rule: DirectRule, state: Array, noise: Array, limits: Limits, seed: Array, steps: Array) -> Verdict:
    """Of the encoder that has this state and H(U|X) in nats, after so many steps."""
    tol = limits.tol
    # Rounding in the logits grows with β. It moves the rate, and hardly the relevance.
    allowed = jnp.where(limits.tol_is_default, jnp.maximum(tol, rule.rounding), tol)
    is_near = residual_of(rule(state)) <= allowed
    budget = jnp.where(is_near, LEAST_BUDGET + steps // 2, 0)
    fine = Limits(jnp.maximum(tol / FINER, epsilon(tol.dtype)), budget, jnp.bool_(True))
    point, has_converged, *_ = accelerate(rule, state, fine, Progress(jnp.int32(0), jnp.zeros(0, tol.dtype)))
    weights = point.cache.weights
    fixed_noise = kernel.total(
        rule.source.rows, lambda block: (block.mass * entropy(kernel.encode(block, weights), 1)).sum()
    )
    rate, relevance = abs(_figures(rule, point.image, fixed_noise) - _figures(rule, state, noise))
    is_still = is_near & has_converged & (rate <= allowed) & (relevance <= tol)
    is_unstable, source = _instability(
        rule, point, tol, seed, jnp.where(is_still, jnp.int32(MAX_PRODUCTS), 0)
    )
    return Verdict(is_still & ~is_unstable, is_still & is_unstable, source)


def _figures(rule: DirectRule, state: Array, noise: Array) -> Array:
    """The rate and the relevance, in bits."""
    log_share, label_gain = rule.log_factors(state)
    return jnp.stack([-(state * log_share).sum() - noise, (state * label_gain).sum()]) / LN2


def _instability(
    rule: DirectRule, point: Point, tol: Array, seed: Array, budget: Array
) -> tuple[Array, Array]:
    """Whether one step magnifies some change of a fixed point; and `Verdict.source`.

    Conjugate gradients from a random start meet negative curvature if so. Where a cluster is empty, any other
    may split into it, so each is then tested alone.
    """
    mass, slots = per_component(point.image), jnp.arange(point.image.shape[-1])
    is_empty = mass < jnp.minimum(tol, EMPTY)
    scale = jnp.where(is_empty, 0, point.image)
    inverse, metric = safe_divide(1, scale), rule.metric(scale)

    def respond(push: Array) -> Array:
        given = rule.source.rows, point.cache.weights, point.cache.encoder, push
        return lax.cond(
            is_empty.any(), lambda: kernel.respond(*given, coupled=False), lambda: kernel.respond(*given)
        )

    drawn = (uniform(seed, jnp.arange(scale.size), scale.dtype).reshape(scale.shape) - 0.5) * jnp.sqrt(
        inverse
    )
    run = conjugate_gradients(
        lambda change, push: (1 + UNSTABLE + rule.rounding) * change - respond(push) * inverse,
        lambda change: (change, metric(change)),
        lambda left, right: (scale * left * right).sum(),
        drawn,
        THOROUGH * jnp.sqrt((scale * drawn * metric(drawn)).sum()),
        budget,
        NO_RADIUS,
    )
    splitting = per_component(scale * run.direction * run.pushed_direction).argmax()
    return run.stopped, jnp.where(is_empty.any() & (slots == mass.argmin()), splitting, slots)
