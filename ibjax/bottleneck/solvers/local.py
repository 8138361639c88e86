"""What the local solvers share: their start, and the account of where they ended."""

from typing import Any

import numpy as np
from jax import Array

from ibjax.bottleneck.model.merging import is_redundant, leaders, link
from ibjax.bottleneck.model.rule import DirectRule, growth_of
from ibjax.bottleneck.pricing.price import PricingConfig, price
from ibjax.bottleneck.pricing.starts import batch_count
from ibjax.bottleneck.solvers.protocol import ClosedForm, Options, Outcome
from ibjax.fixed_point.newton import residual_of
from ibjax.fixed_point.update import Ended
from ibjax.numerics import xp
from ibjax.numerics.noise import uniform_rows
from ibjax.numerics.safe import normalise, safe_log
from ibjax.tables import kernel
from ibjax.tables.base import Block, Rows

LEANING = 0.9
"""How much of a row starts in a cluster of its own. Starts near the identity miss the fewest optima."""
SMOOTHING = 1e-3
"""What a row's zeros get between them, for a method that can never leave one."""
LOOSEST_MATCH = 1e-4
"""Duplicates agree only as closely as the solve converged, but they must agree to this."""
CLEAR_MISS = 0.01
"""Once a candidate has this log c, the gap is plain, and no further batch is tried."""


def _default_start(rows: Rows, options: Options, block: Block) -> Array:
    """The uniform encoder is a fixed point at every λ, so a start must break the symmetry.

    A key gives rows drawn evenly from the simplex. With no key and enough clusters, each row leans to a
    cluster of its own.
    """
    width, dtype = options.n_clusters, block.mass.dtype
    drawn = normalise(-xp.log(uniform_rows(options.seed, block.index, width, dtype)), 1)
    leaning = LEANING * xp.one_hot(block.index, width, dtype) + (1 - LEANING) * drawn
    return drawn if width < rows.n_rows else xp.where(options.has_key, drawn, leaning)


def starting_state(rule: DirectRule, options: Options) -> Array:
    given, source = options.init_state(rule), rule.source
    return (
        source.state_of(lambda block: _default_start(source.rows, options, block)) if given is None else given
    )


def starting_log_encoder(rows: Rows, options: Options) -> Array:
    """Per row, with its zeros smoothed."""
    if options.init is None:
        encoder = kernel.per_row(rows, lambda block: _default_start(rows, options, block))
    else:
        encoder = rows.pad(xp.resized(options.init, options.n_clusters))
    return kernel.log_softmax(safe_log(xp.where(encoder > 0, encoder, SMOOTHING / encoder.shape[1])))


def with_encoder(known: ClosedForm, rule: DirectRule, width: int) -> ClosedForm:
    """The constant encoder, for a solver that carries a whole one."""
    encoder = xp.resized(xp.ones_like(rule.beta, shape=(rule.source.rows.n_rows, 1)), width)
    whole: dict[str, Any] = {
        "state": xp.resized(known.outcome.state, width),
        "leader": np.arange(width, dtype=np.int32),
    }
    return known._replace(outcome=known.outcome._replace(encoder=encoder, **whole))


def local_outcome(rule: DirectRule, end: Ended, encoder: Array | None, options: Options) -> Outcome:
    """Count the distinct clusters of a local solver's result, and estimate what it missed."""
    point, tol, width = end.point, options.limits.tol, options.n_clusters
    match = xp.clip(residual_of(point), tol, xp.maximum(tol, LOOSEST_MATCH))
    links = link(point.state, rule.beta, point.image, match)
    redundant = is_redundant(links, match)
    config = PricingConfig(
        width, batch_count(rule.source, width), options.seed, tol, rule.rounding, CLEAR_MISS
    )._replace(is_at_rest=growth_of(point) < rule.rounding)
    return Outcome(
        state=point.state,
        leader=leaders(links, redundant),
        n_active=xp.count(~redundant),
        converged=end.converged,
        bound=point.merit + price(rule, point.state, point.cache.log_norm, config).gap,
        progress=end.progress,
        # A run that was cut short has not yet merged its duplicates.
        limit_active=end.converged & ~xp.any(redundant),
        encoder=encoder,
    )
