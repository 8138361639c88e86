"""The error of `estimate` and of the fitted curve, and how often the interval holds the truth."""

import sys
from collections.abc import Callable
from itertools import product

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


def sources(rng: np.random.Generator) -> dict[str, np.ndarray]:
    return {
        "Hidden Markov, 32×8": markov_table(),
        "Independent, 32×8": np.ones((32, 8)),
        "Dirichlet, 16×6": rng.gamma(0.7, size=(16, 6)),
        "Four hidden groups, 40×5": rng.dirichlet(np.ones(5), 4)[np.arange(40) % 4],
    }


def rows_of(name: str, table: np.ndarray, draw: Callable, n_draws: int) -> list[list]:
    truth = np.asarray(ibjax.solve_at_rate(table, RATES).relevance)
    found = [ibjax.estimate(draw(), RATES, key=index) for index in range(n_draws)]
    fitted, middle, low, high = (
        np.array([getattr(one, field) for one in found]) for field in ("fitted", "relevance", "low", "high")
    )
    errors = (np.sqrt(((part - truth) ** 2).mean(0)) for part in (fitted, middle))
    held = ((low <= truth + 1e-9) & (truth <= high)).mean(0)
    print(name, file=sys.stderr)
    return [[name, *row] for row in zip(RATES, truth, *errors, held, (high - low).mean(0) / 2, strict=True)]


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--samples", type=int, nargs="+", default=[300, 3000], metavar="N")
    given, rows = options.parse_args(), []
    jax.config.update("jax_enable_x64", True)
    rng, n_draws = np.random.default_rng(given.seed), 1 if given.quick else 40
    for (name, table), n in product(sources(rng).items(), given.samples):
        counts = lambda: rng.multinomial(n, table.ravel() / table.sum()).reshape(table.shape)  # noqa: B023, E731
        rows += rows_of(f"{name}, {n:,}", table, counts, n_draws)
    if (longest := max(given.samples)) > 1000:
        rows += rows_of(
            f"One sequence, {longest:,}", markov_table(), lambda: markov_stream(longest, rng), n_draws
        )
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
