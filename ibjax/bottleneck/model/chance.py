"""How much of a table's information its few samples explain. Python and the command share this check."""

import math
import warnings

import numpy as np

from ibjax.labelled.coding import combinations

NOTABLE_SHARE, NOTABLE_BITS = 0.1, 0.005

Places = tuple[np.ndarray, ...]
"""The x, y and z of each weight."""


class SamplingWarning(UserWarning):
    """Chance explains much of a table made from samples, so its curve is too high. See `estimate`."""


def are_counts(weights: np.ndarray) -> bool:
    return bool(np.all(weights % 1 == 0) and weights.sum(dtype=float) < 2**53)


def information_and_bias(weights: np.ndarray, places: Places) -> tuple[float, float]:
    """I(X;Y|Z) in bits, and about how much of it chance alone would give (Miller and Madow)."""
    weights, x, y, z = (array[weights > 0] for array in (weights, *places))

    def margin(*variables: np.ndarray) -> tuple[float, np.ndarray]:
        """The entropy of z with these variables, and how many values they take at each z."""
        cell, examples = combinations([z, *variables])
        p = np.bincount(cell, weights) / weights.sum()
        return float(-p @ np.log2(p)), np.bincount(z[examples])

    (h_xz, x_values), (h_yz, y_values) = margin(x), margin(y)
    freedom = np.maximum(x_values - 1, 0) @ np.maximum(y_values - 1, 0)
    return h_xz + h_yz - margin(x, y)[0] - margin()[0], freedom / (2 * math.log(2) * weights.sum())


def chance_doubt(weights: np.ndarray, places: Places, n_samples: float) -> str | None:
    """The size of the effect in words, if it is notable. `weights` count labels."""
    # With so many samples a cell there is nothing to sort.
    if math.prod(int(part.max()) + 1 for part in places) < NOTABLE_BITS * weights.sum():
        return None
    information, bias = information_and_bias(weights, places)
    if min(bias, information) <= max(NOTABLE_SHARE * information, NOTABLE_BITS):
        return None
    return (
        f"too few samples for this table: with {n_samples:,.0f}, chance alone may give as much as "
        f"{min(bias, information):.2g} of its {information:.2g} bits of relevance"
    )


def warn_of(doubt: str | None) -> None:
    if doubt:
        message = f"{doubt}. ibjax.estimate(ibjax.Samples(...)) gives the corrected curve, with an interval"
        warnings.warn(message, SamplingWarning, stacklevel=4)
