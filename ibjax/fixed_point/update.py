"""What the fixed-point code needs of an update T.

The state is a non-negative array whose last axis lists its components. T is one step of a
minorise-maximise scheme, so it never lowers a merit. Its Jacobian, in relative changes of the state,
factors as J = D⁻¹ H M: D is the state as a diagonal, M is `metric` and H is `respond`. H and D M are
symmetric and not negative, so J is self-adjoint under D M and conjugate gradients apply.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np
from jax import Array

from ibjax.numerics import xp
from ibjax.numerics.checks import as_count, as_numbers, is_traced, namespace, require, without_derivatives

Operator = Callable[[Array], Array]


class Point(NamedTuple):
    """One evaluation of the update."""

    state: Array
    image: Array
    merit: Array
    cache: Any
    """Whatever `respond` and `error` reuse."""
    own_response: Array | None = None
    """[U], optional: how each component's mass in the image answers a relative change of that mass alone.

    It gives Newton's method a preconditioner.
    """


class Update(Protocol):
    def __call__(self, state: Array) -> Point:
        """Any non-negative state must be accepted, normalised or not."""

    def metric(self, scale: Array, power: float = 1) -> Operator:
        """M to a power, on relative changes of a state near `scale`. M never mixes components."""

    def respond(self, point: Point, push: Array) -> Array:
        """H times the output of `metric`: the absolute change of the image."""

    def error(self, point: Point, remaining: Array) -> Array:
        """The error of the answer, given the estimated way from the image to the fixed point."""

    def objective(self, point: Point) -> Array:
        """The value to record in a history."""

    @property
    def rounding(self) -> Array:
        """A bound on the absolute rounding error of the merit, and on the relative one of the image."""


class Limits(NamedTuple):
    tol: Array
    max_steps: Array
    tol_is_default: Array
    """A default tolerance yields to the dtype's rounding; one that the user asked for does not."""


def default_tol(dtype: np.dtype) -> float:
    return 1e-8 if dtype == np.float64 else 1e-4


def as_limits(tol: Any, max_steps: Any, default_max_steps: int, dtype: np.dtype) -> Limits:
    is_default = tol is None
    tol = as_numbers("tol", default_tol(dtype) if is_default else tol, 0)
    tol = require("tol", tol, (tol > 0) & (tol < np.inf), "it must be a positive number of bits")
    if not is_traced(max_steps):
        given = np.asarray(max_steps).item() if hasattr(max_steps, "shape") else max_steps
        max_steps = min(as_count("max_steps", default_max_steps if given is None else given), 2**30)
    steps = namespace(max_steps).asarray(max_steps, np.int32)
    return without_derivatives(Limits(namespace(tol).asarray(tol, dtype), steps, np.asarray(is_default)))  # type: ignore[arg-type]


class Progress(NamedTuple):
    """What a run has spent. A step is one pass over the table."""

    steps: Array
    history: Array
    """[n]: the objective after each of the first n steps; NaN where a step made no new iterate."""

    def advanced(self, steps: Array | int) -> "Progress":
        return self._replace(steps=self.steps + steps)

    def recorded(self, objective: Callable[[], Array]) -> "Progress":
        """One step later. The objective is computed only if there is a history."""
        if self.history.size == 0:
            return self.advanced(1)
        place = xp.minimum(self.steps, self.history.size - 1)
        value = xp.where(self.steps == place, objective(), self.history[place])
        return Progress(self.steps + 1, xp.set_at(self.history, place, value))


class Ended(NamedTuple):
    """Where a loop stopped."""

    point: Point
    converged: Array
    progress: Progress
    is_flat: Array = xp.FALSE
    """Whether that was in a flat valley, where the default tolerance yields."""
