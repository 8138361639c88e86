"""The error of `estimate` and of the fitted curve, and how often the interval holds the truth."""

import sys
from collections.abc import Callable
from functools import partial

import jax
import numpy as np

import ibjax
from experiments.common import new_figure, parser, print_table, save_figure

RATES = np.array([0.5, 1.0])
STAY, NOISE = 0.9, 0.2
"""The hidden bit keeps its value with the first chance, and is shown wrongly with the second."""
PAST, FUTURE = 5, 3


def markov_table() -> np.ndarray:
    move, show = (np.array([[same, 1 - same], [1 - same, same]]) for same in (STAY, 1 - NOISE))
    law = np.full((1, 2), 0.5)
    for _ in range(PAST + FUTURE):
        law = ((law @ move)[:, None, :] * show.T).reshape(-1, 2)
    return law.sum(1).reshape(2**PAST, 2**FUTURE)


def markov_stream(n_windows: int, rng: np.random.Generator) -> ibjax.Samples:
    length = n_windows + PAST + FUTURE - 1
    hidden = rng.integers(2) + np.cumsum(rng.random(length) > STAY)
    return ibjax.Samples.from_sequence((hidden + (rng.random(length) < NOISE)) % 2, PAST, FUTURE)


def counted(table: np.ndarray, n: int, rng: np.random.Generator) -> np.ndarray:
    return rng.multinomial(n, table.ravel() / table.sum()).reshape(table.shape)


def surveyed(table: np.ndarray, weights: np.ndarray, n: int, rng: np.random.Generator) -> ibjax.Samples:
    """Each cell is drawn the less often, the greater its weight."""
    chances = (table / weights).ravel()
    x, y = np.unravel_index(rng.choice(table.size, n, p=chances / chances.sum()), table.shape)
    return ibjax.Samples(x, y, sample_weight=weights[x, y])


def sources(rng: np.random.Generator) -> dict[str, tuple[np.ndarray, Callable]]:
    """Each source's table, and a function that draws from it with a generator."""
    zipf = rng.dirichlet(np.full(4, 0.7), 100) / np.arange(1, 101)[:, None]
    tables = {
        "Bit with 1% errors": (np.array([[99, 1], [1, 99]]), 100, 1000),
        "Label of chance 1%": (np.array([[50, 0], [49, 1]]), 200),
        "Label and input of chance 1%": (np.array([[99, 0], [0, 1]]), 200),
        "Zipf, 100×4": (zipf, 300),
        "Hidden Markov, 32×8": (markov_table(), 300, 3000),
        "Independent, 32×8": (np.ones((32, 8)), 300, 3000),
        "Dirichlet, 16×6": (rng.gamma(0.7, size=(16, 6)), 300, 3000),
        "Four hidden groups, 40×5": (rng.dirichlet(np.ones(5), 4)[np.arange(40) % 4], 300, 3000),
    }
    survey, weights = rng.gamma(0.7, size=(6, 4)), rng.permutation(np.geomspace(1, 10, 24)).reshape(6, 4)
    return {
        "Survey weights 1 to 10, 6×4, 400": (survey, partial(surveyed, survey, weights, 400)),
        **{
            f"{name}, {n:,}": (table, partial(counted, table, n))
            for name, (table, *sizes) in tables.items()
            for n in sizes
        },
        "One sequence, 3,000": (markov_table(), partial(markov_stream, 3000)),
    }


def rows_of(name: str, table: np.ndarray, draw: Callable, seeds: list) -> list[list]:
    truth = np.asarray(ibjax.solve_at_rate(table, RATES).relevance)
    found = [ibjax.estimate(draw(np.random.default_rng(seed)), RATES, key=seed[1]) for seed in seeds]
    fitted, middle, low, high = (
        np.array([getattr(one, field) for one in found]) for field in ("fitted", "relevance", "low", "high")
    )
    errors = (np.sqrt(((part - truth) ** 2).mean(0)) for part in (fitted, middle))
    held = ((low <= truth + 1e-9) & (truth <= high)).mean(0)
    print(name, file=sys.stderr)
    return [[name, *row] for row in zip(RATES, truth, *errors, held, (high - low).mean(0) / 2, strict=True)]


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--only", default="", metavar="TEXT", help="the sources whose names hold this")
    given, rows = options.parse_args(), []
    jax.config.update("jax_enable_x64", True)
    rng = np.random.default_rng(given.seed)
    seeds = [(given.seed, draw) for draw in range(1 if given.quick else 100)]
    for name, (table, draw) in sources(rng).items():
        if given.only in name:
            rows += rows_of(name, table, draw, seeds)
    header = ("Source, samples", "Rate", "Truth", "Fitted error", "Corrected error", "Held", "Half-width")
    forms = ("", "g", ".3f", ".4f", ".4f", ".0%", ".4f")
    print_table(header, [list(map(format, row, forms)) for row in rows])
    print(f"Held over all: {np.mean([row[5] for row in rows]):.1%}")
    if given.out:
        import ibjax.plot as plot

        figure, (ax,) = new_figure()
        true = ibjax.sweep(markov_table())
        ax.plot(true.rate, true.relevance, color="black", label="true")
        plot.estimate(ibjax.estimate(markov_stream(1000, rng)), ax=ax)
        save_figure(figure, given.out, "sampling")


if __name__ == "__main__":
    main()
