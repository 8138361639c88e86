"""Newton steps on the rows and clusters that are still uncertain.

A row that is sure of its cluster does not answer a small change of the state. At a large β most are, and
the plain step already solves the clusters that have no other rows.
"""

from typing import Any

import numpy as np
from jax import Array

from ibjax.bottleneck.model.rule import DirectRule
from ibjax.fixed_point.newton import NewtonStep, newton_step, per_component, residual_of
from ibjax.fixed_point.update import Point
from ibjax.numerics import xp
from ibjax.tables.blocks import WholeRows
from ibjax.tables.dense import DenseBlock

NEGLIGIBLE = 1e-8
"""A term of the Jacobian that is left out. It is far under the curvature at which a valley counts as flat."""
LEAST_CELLS, MOST_ACTIVE = 2**12, 0.9
"""In a smaller encoder, or with a larger share of the clusters active, cutting them out gains nothing."""


def active_newton_step(rule: DirectRule, point: Point, *options: Any) -> NewtonStep:
    """`newton_step`, on what is uncertain. Compiled code cannot change its shapes, so it takes everything."""
    encoder: Any = point.cache.encoder
    rows = rule.source.rows
    if type(encoder) is not np.ndarray or encoder.size < LEAST_CELLS or not isinstance(rows, WholeRows):
        return newton_step(rule, point, *options)
    least = NEGLIGIBLE / rule.beta * per_component(point.image).ravel()
    clusters = np.flatnonzero(np.asarray(point.own_response) > least)
    if len(clusters) > MOST_ACTIVE * len(least):
        return newton_step(rule, point, *options)
    plain = NewtonStep(point.image, length=0 * rule.beta, error=residual_of(point), steps=xp.int32(0))

    def active(array: Any) -> Array:
        return array.take(clusters, -1)

    # Between duplicates, whose shares are free, Newton's method would follow mere rounding a long way.
    if abs(active(point.image - point.state)).sum() <= rule.rounding * active(point.image).sum():
        return plain
    mass, encoder = rows.block.mass, active(encoder)
    is_active = (mass[:, None] * encoder * (1 - encoder) > rule.alpha * active(least) / len(mass)).any(1)
    block = DenseBlock.whole(mass[is_active], rows.block.conditional[is_active])
    cache = point.cache._replace(label_gain=active(point.cache.label_gain), encoder=encoder[is_active])
    part = Point(active(point.state), active(point.image), point.merit, cache, active(point.own_response))
    step = newton_step(rule._replace(source=rule.source._replace(rows=WholeRows(block))), part, *options)
    proposal = xp.set_at(point.image, (..., clusters), step.proposal)
    return step._replace(proposal=proposal, error=xp.maximum(step.error, plain.error))
