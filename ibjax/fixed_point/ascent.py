"""Ascent from many starts at once, with Nesterov's momentum. It serves the steps that have no Jacobian here.

A start that overshoots restarts its momentum (O'Donoghue and Candès, 2015), so its value never falls.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jax import Array
from jax.typing import ArrayLike

from ibjax.numerics import flow, xp

LEAST_KEPT = 0.1
"""The share of an entry that momentum must leave, since an entry that reaches zero stays there."""


class Ascent(NamedTuple):
    """Of S distributions, which lie along the last axis."""

    best: Array
    value: Array
    gain: Array
    """[S]: what the last step added to `value`; 0 once a start has ended."""
    image: Array
    """`best`, one step on."""

    def take(self, which: Array | slice) -> "Ascent":
        return Ascent(*(part[..., which] for part in self))


class _Momentum(NamedTuple):
    ascent: Ascent
    trial: Array
    streak: Array
    """[S]: the steps in a row that have risen."""
    steps: Array


def ascend(
    step: Callable[[Array], tuple[Array, Array]],
    starts: Array,
    max_steps: ArrayLike,
    is_rising: Callable[[Ascent], Array],
    enough: ArrayLike = np.inf,
    at_a_time: int | None = None,
) -> tuple[Ascent, Array]:
    """Iterate while any start `is_rising`; also returns the steps. One whose value is `enough` stays there.

    `step` gives the next distributions, which are no worse, and the values [S] of the present ones. With
    `at_a_time` it is spared the starts that have ended, or are zeros; see `flow.on_some`.
    """
    leading, axes = (None,) * (starts.ndim - 1), tuple(range(starts.ndim - 1))

    def advance(run: _Momentum) -> _Momentum:
        before, streak = run.ascent, run.streak
        is_open = (before.value < enough) & (before.gain > 0)
        if at_a_time is None:
            image, value = step(run.trial)
        else:
            image, value = flow.on_some(step, run.trial, is_open, (before.image, before.value), at_a_time)
        rose = (value > before.value) & is_open
        after = Ascent(
            best=xp.where(rose[leading], run.trial, before.best),
            value=xp.where(rose, value, before.value),
            gain=xp.where(rose, value - before.value, xp.where(streak > 1, before.gain, 0)),
            image=xp.where(rose[leading], image, before.image),
        )
        momentum = (rose.astype(streak.dtype) * streak / (streak + 3))[leading]
        ahead = xp.maximum(after.image + momentum * (after.image - before.image), LEAST_KEPT * after.image)
        trial = ahead / xp.sum(ahead, axes, True)
        return _Momentum(after, trial, xp.where(rose, streak + 1, 0), run.steps + 1)

    def running(run: _Momentum) -> Array:
        return xp.any((run.ascent.value < enough) & is_rising(run.ascent)) & (run.steps < max_steps)

    endless = xp.full_like(starts, np.inf, shape=starts.shape[-1])
    gain = endless if at_a_time is None else xp.where(xp.any(starts > 0, axes), endless, 0)
    first = _Momentum(Ascent(starts, -endless, gain, starts), starts, xp.zeros_like(endless), xp.int32(0))
    end = flow.while_loop(running, advance, first)
    return end.ascent, end.steps
