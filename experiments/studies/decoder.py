"""Lookup tables for the regular (3,6) LDPC code with 4-bit messages, by discrete density evolution.

A message's law is a table [levels, 2] of the message and the bit. Each node combines two messages at a time,
and `quantize` maps each pair back to 16 levels.
"""

from collections.abc import Callable

import jax
import numpy as np
from scipy import stats

import ibjax
from experiments.common import parser, print_table

LEVELS, CODE_RATE, POINTS = 16, 0.5, 1000
MOST_ITERATIONS, DECODED, STUCK = 400, 1e-4, 1e-5
STEP, REACH = 0.04, 400
"""Belief propagation runs on log-likelihood ratios that are up to so many steps from zero."""


def noise_at(decibels: float) -> float:
    return (2 * CODE_RATE * 10 ** (decibels / 10)) ** -0.5


def quantised(table: np.ndarray, symmetric: bool) -> np.ndarray:
    law = np.asarray(ibjax.quantize(table, LEVELS, symmetric=symmetric, compiled=False).encoder).T @ table
    # Rounding would break the symmetry in the end.
    law = law + law[::-1, ::-1] if symmetric else law
    return law / law.sum(0) / 2


def at_variable(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Both messages speak of the same bit."""
    return (first[:, None] * second[None, :]).reshape(-1, 2)


def at_check(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The bit is the sum of theirs. The rows are in an order whose reverse mirrors only the first message."""
    pairs = np.stack([first @ second.T, first @ second[:, ::-1].T], -1)
    half = len(first) // 2
    return np.concatenate([pairs[:half], pairs[half:, ::-1]]).reshape(-1, 2)


def evolves_to_zero(channel: np.ndarray, check: Callable, variable: Callable, error: Callable) -> bool:
    message, last = channel, 1.0
    for _ in range(MOST_ITERATIONS):
        two = check(message, message)
        five = check(check(two, two), message)
        message = variable(variable(channel, five), five)
        if (now := error(message)) < DECODED or now > (1 - STUCK) * last:
            break
        last = now
    return now < DECODED


def tables_decode(decibels: float, symmetric: bool) -> bool:
    received = stats.norm.pdf(np.linspace(-5, 5, POINTS)[:, None], [-1, 1], noise_at(decibels))
    return evolves_to_zero(
        quantised(received, symmetric),
        lambda *laws: quantised(at_check(*laws), symmetric),
        lambda *laws: quantised(at_variable(*laws), symmetric),
        lambda law: np.sqrt(law.prod(1)).sum() ** 2,
    )


def propagation_decodes(decibels: float) -> bool:
    ratios, mean = STEP * np.arange(-REACH, REACH + 1), 2 / noise_at(decibels) ** 2
    combined = 2 * np.arctanh(np.outer(np.tanh(ratios / 2), np.tanh(ratios / 2)))
    place = np.rint(combined / STEP).astype(int).ravel() + REACH
    clipped = np.arange(-REACH, 3 * REACH + 1).clip(0, 2 * REACH)
    channel = stats.norm.pdf(ratios, mean, np.sqrt(2 * mean))

    def normalised(law: np.ndarray) -> np.ndarray:
        return law / law.sum()

    return evolves_to_zero(
        normalised(channel),
        lambda *laws: normalised(np.bincount(place, np.outer(*laws).ravel(), len(ratios))),
        lambda *laws: normalised(np.bincount(clipped, np.convolve(*laws))),
        lambda law: (law @ np.exp(-ratios / 2) / 2) ** 2,
    )


def threshold(decodes: Callable[[float], bool], n_halvings: int) -> float:
    """The least Eb/N0 in dB that was seen to decode."""
    low, high = 0.88, 1.52
    for _ in range(n_halvings):
        middle = (low + high) / 2
        low, high = (low, middle) if decodes(middle) else (middle, high)
    return high


def main() -> None:
    n_halvings = 1 if parser(__doc__).parse_args().quick else 7
    jax.config.update("jax_enable_x64", True)
    decoders = {
        "Belief propagation, finely gridded": propagation_decodes,
        "4-bit tables": lambda decibels: tables_decode(decibels, False),
        "4-bit symmetric tables": lambda decibels: tables_decode(decibels, True),
    }
    rows = [(name, f"{threshold(decodes, n_halvings):.3f}") for name, decodes in decoders.items()]
    print_table(("Decoder", "Threshold, Eb/N0 in dB"), rows)


if __name__ == "__main__":
    main()
