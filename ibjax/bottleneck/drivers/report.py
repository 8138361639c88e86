"""From a solver's final state to the figures of a solution."""

from typing import Any

from jax import Array

from ibjax.bottleneck.model.encoder import EncoderWeights, finish
from ibjax.bottleneck.model.evaluation import measure
from ibjax.bottleneck.model.rule import DirectRule
from ibjax.bottleneck.model.tradeoff import Tradeoff
from ibjax.bottleneck.solvers.protocol import Outcome
from ibjax.numerics import xp
from ibjax.numerics.safe import normalise, with_value
from ibjax.tables import kernel
from ibjax.tables.base import Block

SHORT_TABLE = 64
"""The encoder is stored when the table has at most this many rows, or no more rows than columns: it is then
about as small as the weights that give it."""


def report(
    rule: DirectRule, tradeoff: Tradeoff, outcome: Outcome, moving: bool = False
) -> tuple[dict[str, Any], Array]:
    """The fields of a `Solution` that have derivatives, and H(U|X).

    With `moving`, a solver's own encoder takes its derivatives from the state.
    """
    rows, state, encoder = rule.source.rows, outcome.state, outcome.encoder
    weights, prior = rule.weights(state), normalise(xp.sum(state, (0, 1)))
    prior = xp.where(tradeoff.is_hard, xp.one_hot(xp.argmax(prior), len(prior), prior.dtype), prior)
    remainder, is_rounded = xp.past_float32(weights), tradeoff.is_hard & ~outcome.may_mix  # type: ignore[operator]
    lazy = EncoderWeights(weights - remainder, remainder, prior, is_rounded, tradeoff.is_hard, outcome.labels)

    def encode(block: Block, own: Array | None) -> Array:
        if own is None:
            return lazy.encode(block)
        if moving:
            logits = block.average(kernel.flat(weights))
            own = with_value(normalise(own * xp.exp(logits - xp.stop_gradient(logits)), 1), own)
        return finish(block, own, lazy.prior, lazy.hard)

    stored: Array | EncoderWeights = lazy
    if encoder is None and rows.n_rows > max(SHORT_TABLE, rule.source.marginal.size):
        figures, noise, _ = measure(rule.source, lazy.encode)
    else:
        own = None if encoder is None else rows.pad(encoder)
        whole = kernel.per_row(rows, encode, own)
        figures, noise, _ = measure(rule.source, lambda _, part: part, whole)
        stored = rows.unpad(whole)
    objective = tradeoff.lam * figures.relevance - tradeoff.cost * (
        figures.rate + (1 - tradeoff.alpha) * noise
    )
    return {**vars(figures), "objective": objective, "_encoder": stored}, noise
