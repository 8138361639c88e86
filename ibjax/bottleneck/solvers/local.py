"""What the local solvers share: their start, and the account of where they ended."""

from jax import Array

from ibjax.bottleneck.model.merging import is_redundant, leaders, link
from ibjax.bottleneck.model.rule import DirectRule, growth_of
from ibjax.bottleneck.pricing.price import upper_bound
from ibjax.bottleneck.solvers.protocol import Options, Outcome
from ibjax.fixed_point.newton import residual_of
from ibjax.fixed_point.update import Ended
from ibjax.numerics import flow, xp
from ibjax.numerics.noise import uniform_rows
from ibjax.numerics.safe import normalise, safe_log
from ibjax.tables import kernel
from ibjax.tables.base import Block, Rows

LEANING = 0.9
"""How much of a row starts in a cluster of its own."""
SMOOTHING = 1e-3
"""What a row's zeros get between them, for a method that can never leave one."""
LOOSEST_MATCH = 1e-4
"""Duplicates agree only as closely as the solve converged, but they must agree to this."""


def _default_start(rows: Rows, options: Options, block: Block) -> Array:
    """The uniform encoder is a fixed point at every λ, so a start must break the symmetry.

    A key gives rows drawn evenly from the simplex. With no key and enough clusters, each row leans to a
    cluster of its own.
    """
    width, dtype = options.n_clusters, block.mass.dtype
    drawn = normalise(-xp.log(uniform_rows(options.seed, block.index, width, dtype)), 1)
    if width < rows.n_rows:
        return drawn
    return xp.where(
        options.has_key, drawn, LEANING * xp.one_hot(block.index, width, dtype) + (1 - LEANING) * drawn
    )


def starting_state(rows: Rows, options: Options) -> Array:
    def by_default() -> Array:
        joint, _ = rows.scan(
            lambda block: (kernel.joint_of(block, _default_start(rows, options, block)), None)
        )
        return joint.reshape(options.state.shape)

    return flow.branch(xp.any(options.state > 0), lambda: options.state, by_default)


def starting_log_encoder(rows: Rows, options: Options) -> Array:
    """Per row, with its zeros smoothed."""
    if options.encoder is None:
        _, encoder = rows.scan(lambda block: (None, _default_start(rows, options, block)))
    else:
        encoder = rows.pad(options.encoder)
    return kernel.log_softmax(safe_log(xp.where(encoder > 0, encoder, SMOOTHING / encoder.shape[1])))


def local_outcome(rule: DirectRule, end: Ended, encoder: Array | None, options: Options) -> Outcome:
    """Count the distinct clusters of a local solver's result, and estimate what it missed."""
    point, tol = end.point, options.limits.tol
    match = xp.clip(residual_of(point), tol, xp.maximum(tol, LOOSEST_MATCH))
    links = link(point.state, rule.beta, growth_of(point.state, point.image), match)
    redundant = is_redundant(links, match)
    bound = upper_bound(rule, point, options.seed, tol)
    return Outcome(
        point.state,
        encoder,
        leaders(links, redundant),
        xp.count(~redundant),
        end.converged,
        bound,
        end.progress,
    )
