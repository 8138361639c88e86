"""Annealing: noisy soft steps on β·relevance + H(U|X), at a rising β, until the encoder is all but hard.

The range of β that matters differs from table to table by orders of magnitude, and it can lie well past
the first phase transition. So a quick first rise finds it, and the slow one is steered by its progress.
The constants are ratios that serve every table. They were tuned on the 20 Newsgroups benchmark.
"""

import math
from typing import NamedTuple

from jax import Array

from ibjax.bottleneck.model.rule import DirectRule
from ibjax.numerics import flow, xp
from ibjax.numerics.noise import fold_in, uniform_rows
from ibjax.numerics.safe import normalise
from ibjax.tables import kernel
from ibjax.tables.base import Block

FORMING, FIRM = 0.2, 0.9
"""The firmness, 1 − H(U|X) / log U, at which the quick rise ends, and that at which the slow one does."""
QUICK_RISE, SLOW_RISE = 0.18, 0.007
"""Of log β, in one step."""
OVERSHOOT = 2.5
"""The factor by which the quick rise has passed the β where clusters form."""
RAMP_STEPS = 200
"""An encoder that would not be firm after about this many slow steps is hurried."""


class _Annealing(NamedTuple):
    state: Array
    beta: Array
    firmness: Array
    slow_steps: Array
    steps: Array


def anneal(rule: DirectRule, width: int, seed: Array, max_steps: Array) -> tuple[Array, Array]:
    """A state of `width` clusters, and the steps taken. `rule.beta` is the most that β may reach."""
    source, dtype = rule.source, rule.beta.dtype
    blank = xp.tile(source.marginal / width, (1, 1, width))

    def advance(run: _Annealing) -> _Annealing:
        # With no log q(u|z) in the weights, a large cluster has no advantage, and no cluster dies.
        weights = kernel.flat(run.beta * rule.log_factors(run.state)[1])

        def visit(block: Block) -> tuple[Array, Array]:
            logits = block.average(weights)
            encoder, log_norm = kernel.softmax_with_norm(logits)
            noise = (encoder * (log_norm[:, None] - logits)).sum(1)
            # Gumbel noise on the logits. Without it, a sparse row's own counts hold it where it first fell.
            waits = -xp.log(uniform_rows(fold_in(seed, run.steps), block.index, width, dtype))
            return block.joint(normalise(encoder / waits, 1)), (block.mass * noise).sum()

        joint, noise = kernel.total(source.rows, visit)
        firmness, is_quick = 1 - noise / math.log(max(width, 2)), run.slow_steps == 0
        restarts = is_quick & (firmness > FORMING)
        lag = (run.slow_steps / RAMP_STEPS) ** 2 - firmness - 0.1
        rise = xp.where(is_quick, QUICK_RISE, SLOW_RISE + xp.clip(lag / 2, 0, QUICK_RISE))
        return _Annealing(
            xp.where(restarts, blank, joint.reshape(blank.shape)),
            run.beta * xp.where(restarts, 1 / OVERSHOOT, xp.exp(rise)),
            xp.where(is_quick, 0, firmness),
            run.slow_steps + (restarts | ~is_quick).astype(dtype),
            run.steps + 1,
        )

    def running(run: _Annealing) -> Array:
        return (run.firmness < FIRM) & (run.beta < rule.beta) & (run.steps < max_steps)

    zero = 0 * rule.beta
    end = flow.while_loop(running, advance, _Annealing(blank, zero + 1, zero, zero, xp.int32(0)))
    return end.state, end.steps
