"""Basin hopping (Wales and Doye, 1997): perturb the best state, solve locally, and keep what is better."""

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


class Perturbation(NamedTuple):
    apply: Callable[[Trial, Array], tuple[Array, Array | int]]
    """From the best trial and the number of the try: a state, and the steps that it took to make."""
    is_wanted: Callable[[Trial, Array, Array, Array], Array]
    """From those two, the failures since the best was found, and the steps spent in local solves."""


class _Hopping(NamedTuple):
    best: Trial
    turn: Array
    failures: Array
    spent: Array
    goes_on: Array


def basin_hopping(
    solve: Callable[[Array, Progress, Array], Trial],
    starts: list[Array],
    perturbation: Perturbation | None,
    progress: Progress,
    max_steps: Array,
    rounding: Array,
    labels: Array | None = None,
) -> Trial:
    """The best of `solve(state, progress, is_perturbed)` over the starts, and over perturbations of the best.

    A later start of zeros is passed over. A perturbed state need only be solved roughly: if the best has not
    converged in the end, it is solved once more. If the trials have labels, `labels` gives their shape.
    """
    first = xp.stack(starts)

    def perturbs(run: _Hopping) -> Array:
        if perturbation is None:
            return xp.FALSE
        number = run.turn - len(first)
        return (number >= 0) & perturbation.is_wanted(run.best, number, run.failures, run.spent)

    def advance(run: _Hopping) -> _Hopping:
        best, turn, is_perturbed = run.best, run.turn, perturbs(run)
        given, is_last = first[xp.minimum(turn, len(first) - 1)], (turn >= len(first)) & ~is_perturbed
        start: Any = flow.select((turn < len(first)) & xp.any(given > 0), given, best.state), 0
        if perturbation:
            number = xp.where(is_perturbed, turn - len(first), -1)
            start = flow.branch(is_perturbed, lambda: perturbation.apply(best, number), lambda: start)
        before = best.progress.advanced(start[1])
        trial = solve(start[0], before, is_perturbed)
        better = (turn == 0) | is_last | (trial.merit > best.merit + rounding)
        best = flow.select(better, trial, best)._replace(progress=trial.progress)
        spent = run.spent + trial.progress.steps - before.steps
        run = _Hopping(best, turn + 1, xp.where(better, 0, run.failures + 1), spent, xp.TRUE)
        goes_on = (run.turn < len(first)) | perturbs(run) | ~best.converged
        return run._replace(goes_on=goes_on & ~is_last & (best.progress.steps < max_steps))

    endless, zero = first.dtype.type(np.inf), xp.int32(0)
    nothing = Trial(first[0], -endless, xp.FALSE, endless, progress, labels)
    start = _Hopping(nothing, turn=zero, failures=zero, spent=zero, goes_on=xp.TRUE)
    return flow.while_loop(lambda run: run.goes_on, advance, start).best
