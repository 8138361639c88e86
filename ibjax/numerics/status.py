"""How a solve ended."""

from enum import IntEnum

import numpy as np
from jax import Array

from ibjax.numerics import xp


class Status(IntEnum):
    """The values of a result's `status` field, which holds them as int32 so that it can be traced.

    >>> import ibjax
    >>> ibjax.Status(int(ibjax.solve([[45, 5], [5, 45]], beta=5).status)).name
    'SUCCESS'
    """

    SUCCESS = 0
    MAX_STEPS = 1
    """Out of steps. Raise `max_steps`, loosen `tol`, or use float64."""
    BAD_INPUT = 2
    """A traced input was invalid. Repeat the call outside `jit` to see which cell."""
    NON_FINITE = 3
    """The iteration overflowed, as an optimiser does with too large a learning rate."""


def status_of(valid: Array, finite: Array, converged: Array) -> Array:
    ended = xp.where(converged, Status.SUCCESS.value, Status.MAX_STEPS.value)
    ended = xp.where(finite, ended, Status.NON_FINITE.value)
    return xp.where(valid, ended, Status.BAD_INPUT.value).astype(np.int32)
