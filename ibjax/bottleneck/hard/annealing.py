"""Annealing: soft steps at a rising β, with noise, until the encoder is all but hard.

The range of β that matters differs from table to table by orders of magnitude, and it can lie well past
the first phase transition. So β is steered: it rises just fast enough for the encoder to harden steadily.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from ibjax.bottleneck.rule import DirectRule
from ibjax.numerics.noise import reseed, uniform_rows
from ibjax.numerics.safe import normalise, safe_divide, safe_log
from ibjax.tables import kernel
from ibjax.tables.base import Block

RAMP_STEPS = 120
"""The steps over which the firmness is meant to rise from 0 to `FIRM`."""
FIRM = 0.97
GAIN = 0.5
"""The change of log β for each unit by which the firmness lags."""
MOST_LAG = 0.2
"""The ramp waits for an encoder that lags by more."""


class _Annealing(NamedTuple):
    state: Array
    beta: Array
    target: Array
    steps: Array


def anneal(rule: DirectRule, width: int, seed: Array, max_steps: Array) -> tuple[Array, Array]:
    """A state of `width` clusters, and the steps taken. `rule.beta` is the most that β may reach."""
    source, dtype = rule.source, rule.beta.dtype

    def advance(run: _Annealing) -> _Annealing:
        weights = kernel.flat(rule._replace(beta=run.beta).weights(run.state))

        def visit(block: Block) -> tuple[Any, None]:
            logits = block.average(weights)
            # Without noise, a sparse row's own counts hold it in whichever cluster first took it.
            waits = -jnp.log(uniform_rows(reseed(seed, run.steps), block.index, width, dtype))
            encoder, log_norm = kernel.softmax_with_norm(logits)
            doubt = (encoder * (log_norm[:, None] - logits)).sum(1)
            return (kernel.joint_of(block, normalise(encoder / waits, 1)), (block.mass * doubt).sum()), None

        (joint, doubt), _ = source.rows.scan(visit)
        by_task = run.state.sum(0)
        # The rate as a share of H(U|Z): 0 for an encoder that ignores x, and 1 for a hard one.
        firmness = 1 - safe_divide(doubt, -(by_task * safe_log(normalise(by_task, 1))).sum())
        lag = run.target - firmness
        return _Annealing(
            joint.reshape(run.state.shape),
            jnp.maximum(
                run.beta * jnp.exp(jnp.where(lag > MOST_LAG, 2, 1) * GAIN * jnp.clip(lag, -0.05, MOST_LAG)), 1
            ),
            run.target + jnp.where(lag > MOST_LAG, 0, FIRM / RAMP_STEPS),
            run.steps + 1,
        )

    def running(run: _Annealing) -> Array:
        return (run.target < FIRM) & (run.beta < rule.beta) & (run.steps < max_steps)

    one = jnp.ones((), dtype)
    start = _Annealing(jnp.repeat(source.marginal / width, width, -1), one, one * MOST_LAG / 2, jnp.int32(0))
    end = lax.while_loop(running, advance, start)
    return end.state, end.steps
