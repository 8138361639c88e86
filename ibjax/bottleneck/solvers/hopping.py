"""Leaving a local optimum: disturb the best state, settle again, and keep the result if it is better."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jax import Array

from ibjax.fixed_point.update import Progress
from ibjax.numerics import flow, xp


class Trial(NamedTuple):
    state: Array
    merit: Array
    converged: Array
    """To the full tolerance."""
    bound: Array
    progress: Progress
    """All that the solve has spent so far."""


class Hops(NamedTuple):
    disturb: Callable[[Array, Array], Array]
    """From a state and the number of the turn."""
    is_hopeful: Callable[[Trial, Array], Array]
    """From the best trial, and the hops that have failed since it was found."""


def hop(
    settle: Callable[[Array, Progress, Array], Trial],
    starts: list[Array],
    hops: Hops | None,
    progress: Progress,
    max_steps: Array,
    rounding: Array,
) -> Trial:
    """The best of `settle(state, progress, is_hop)` over the starts, and over hops from the best.

    A later start of zeros is passed over. A hop need only settle roughly: if the best has not converged in
    the end, it is settled once more.
    """
    first = xp.stack(starts)

    def hops_next(best: Trial, turn: Array, failures: Array) -> Array:
        return (turn >= len(first)) & (hops.is_hopeful(best, failures) if hops else xp.FALSE)

    def advance(carry: tuple[Trial, Array, Array, Array]) -> tuple[Trial, Array, Array, Array]:
        best, turn, failures, _ = carry
        given, is_hop = first[xp.minimum(turn, len(first) - 1)], hops_next(best, turn, failures)
        is_last = (turn >= len(first)) & ~is_hop
        plain = flow.select((turn < len(first)) & xp.any(given > 0), given, best.state)
        start = flow.branch(is_hop, lambda: hops.disturb(best.state, turn), lambda: plain) if hops else plain
        trial = settle(start, best.progress, is_hop)
        better = (turn == 0) | is_last | (trial.merit > best.merit + rounding)
        best = flow.select(better, trial, best)._replace(progress=trial.progress)
        turn, failures = turn + 1, xp.where(better, 0, failures + 1)
        goes_on = (turn < len(first)) | hops_next(best, turn, failures) | ~best.converged
        return best, turn, failures, goes_on & ~is_last & (best.progress.steps < max_steps)

    endless = first.dtype.type(np.inf)
    nothing = Trial(first[0], -endless, xp.FALSE, endless, progress)
    return flow.while_loop(lambda carry: carry[3], advance, (nothing, xp.int32(0), xp.int32(0), xp.TRUE))[0]
