"""Leaving a local optimum: disturb the best state, settle again, and keep the result if it is better."""

from collections.abc import Callable
from typing import Any, NamedTuple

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
    labels: Array | None = None
    """Per row, where the state is that of a partition."""
    limit_active: Array = xp.FALSE
    """Whether a limit on clusters may hold it back."""


class Hops(NamedTuple):
    disturb: Callable[[Trial, Array], tuple[Array, Array | int]]
    """From the best trial and the number of the hop: a state, and the steps that it took to make."""
    is_hopeful: Callable[[Trial, Array, Array, Array], Array]
    """From those two, the hops that have failed since the best was found, and the steps spent settling."""


class _Hopping(NamedTuple):
    best: Trial
    turn: Array
    failures: Array
    settling: Array
    goes_on: Array


def hop(
    settle: Callable[[Array, Progress, Array], Trial],
    starts: list[Array],
    hops: Hops | None,
    progress: Progress,
    max_steps: Array,
    rounding: Array,
    labels: Array | None = None,
) -> Trial:
    """The best of `settle(state, progress, is_hop)` over the starts, and over hops from the best.

    A later start of zeros is passed over. A hop need only settle roughly: if the best has not converged in
    the end, it is settled once more. If the trials have labels, `labels` gives their shape.
    """
    first = xp.stack(starts)

    def hops_next(run: _Hopping) -> Array:
        if hops is None:
            return xp.FALSE
        number = run.turn - len(first)
        return (number >= 0) & hops.is_hopeful(run.best, number, run.failures, run.settling)

    def advance(run: _Hopping) -> _Hopping:
        best, turn, is_hop = run.best, run.turn, hops_next(run)
        given, is_last = first[xp.minimum(turn, len(first) - 1)], (turn >= len(first)) & ~is_hop
        start: Any = flow.select((turn < len(first)) & xp.any(given > 0), given, best.state), 0
        if hops:
            number = xp.where(is_hop, turn - len(first), -1)
            start = flow.branch(is_hop, lambda: hops.disturb(best, number), lambda: start)
        before = best.progress.advanced(start[1])
        trial = settle(start[0], before, is_hop)
        better = (turn == 0) | is_last | (trial.merit > best.merit + rounding)
        best = flow.select(better, trial, best)._replace(progress=trial.progress)
        settling = run.settling + trial.progress.steps - before.steps
        run = _Hopping(best, turn + 1, xp.where(better, 0, run.failures + 1), settling, xp.TRUE)
        goes_on = (run.turn < len(first)) | hops_next(run) | ~best.converged
        return run._replace(goes_on=goes_on & ~is_last & (best.progress.steps < max_steps))

    endless, zero = first.dtype.type(np.inf), xp.int32(0)
    nothing = Trial(first[0], -endless, xp.FALSE, endless, progress, labels)
    return flow.while_loop(
        lambda run: run.goes_on, advance, _Hopping(nothing, zero, zero, zero, xp.TRUE)
    ).best
