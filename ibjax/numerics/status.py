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
    """Out of steps. Raise `max_steps` or loosen `tol`."""
    BAD_INPUT = 2
    """A traced input was invalid. Repeat the call outside `jit` to see which cell."""
    NON_FINITE = 3
    """The iteration overflowed, as an optimiser does with too large a learning rate."""
    TOO_FEW_CLUSTERS = 4
    """The optimum needs more clusters than the default gave. Set `n_clusters`."""
    IMPRECISE = 5
    """Rounding hides the answer at this tolerance. Use float64, or call outside `jit`."""


def status_of(
    valid: Array, finite: Array, converged: Array, imprecise: Array, too_few: Array = xp.FALSE
) -> Array:
    ended = xp.where(imprecise, Status.IMPRECISE.value, Status.SUCCESS.value)
    ended = xp.where(converged, ended, Status.MAX_STEPS.value)
    ended = xp.where(too_few, Status.TOO_FEW_CLUSTERS.value, ended)
    ended = xp.where(finite, ended, Status.NON_FINITE.value)
    return xp.where(valid, ended, Status.BAD_INPUT.value).astype(np.int32)
