"""How `capacity` grows with a channel's inputs, and `from_samples` with the samples."""

import warnings
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

import ibjax
from experiments.benchmarks.contestant import timed
from experiments.common import parser, print_table


def capacity(n_inputs: int, rng: np.random.Generator) -> Callable[[], Any]:
    channel = np.exp(-((np.linspace(-3, 3, n_inputs)[:, None] - np.linspace(-6, 6, 100)) ** 2) / 2)
    return lambda: jax.block_until_ready(ibjax.capacity(channel / channel.sum(1, keepdims=True)))


def from_samples(n_samples: int, rng: np.random.Generator) -> Callable[[], Any]:
    x, y = rng.integers(30, size=(n_samples, 2)), rng.integers(8, size=n_samples)
    return lambda: ibjax.Problem.from_samples(x, y)


def main() -> None:
    given = parser(__doc__).parse_args()
    jax.config.update("jax_enable_x64", True)
    warnings.simplefilter("ignore", ibjax.SamplingWarning)
    rng, rows = np.random.default_rng(given.seed), []
    for work, least in ((capacity, 100), (from_samples, 100_000)):
        for size in (least, 10 * least, 100 * least)[: 1 if given.quick else 3]:
            rows.append((work.__name__, f"{size:,}", f"{np.median(timed(work(size, rng), 0, 3)[0]):.3g}"))
    print_table(("Work", "Inputs or samples", "Seconds"), rows)


if __name__ == "__main__":
    main()
