"""Excess risk against rate, for several training sizes, and the rate that held-out samples choose."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

import ibjax
from experiments import common
from experiments.data import datasets

HELD_OUT_SHARE = 0.25
"""This share of the training size is drawn besides, to choose the rate."""
HEADER = (
    *("Samples", "Best rate", "Chosen rate", "Excess at rate 0", "at the best", "at full rate"),
    *("Cost of choosing", "Minimum inside"),
)


class Trial(NamedTuple):
    rate: np.ndarray
    excess: np.ndarray
    best: int
    chosen: int


def run_trial(source: np.ndarray, n_samples: int, rng: np.random.Generator) -> Trial:
    train, held_out = (
        datasets.draw_counts(source, size, rng).astype(np.float32)
        for size in (n_samples, int(HELD_OUT_SHARE * n_samples))
    )
    curve = ibjax.sweep(train, solver=ibjax.BlahutArimoto(accelerate=False), tol=1e-3, max_steps=200)
    true, estimated = (ibjax.held_out_risk(curve, train, table) for table in (source, held_out))
    least = datasets.least_risk(source)
    return Trial(np.asarray(curve.rate), true.risk - least, true.best, estimated.best)


def summarise(trials: Sequence[Trial]) -> list[str]:
    figures = np.array(
        [
            (rate[best], rate[chosen], excess[0], excess[best], excess[-1], excess[chosen] - excess[best])
            for rate, excess, best, chosen in trials
        ]
    )
    # A minimum counts as inside only if it is clearly below both ends.
    inside = np.sum(figures[:, 3] < figures[:, [2, 4]].min(1) - 1e-4)
    rates = (f"{column.mean():.2f} ± {column.std():.2f}" for column in figures.T[:2])
    return [*rates, *(f"{mean:.4f}" for mean in figures.mean(0)[2:]), f"{inside} of {len(trials)}"]


def study(
    source: np.ndarray, sizes: Sequence[int], repeats: int, rng: np.random.Generator, ax: Any
) -> Iterator[list[str]]:
    """Draws a band, and yields a row of the table, for each training size."""
    for size in sizes:
        trials = [run_trial(source, size, rng) for _ in range(repeats)]
        grid = np.linspace(0, min(trial.rate.max() for trial in trials), 100)
        curves = [np.interp(grid, np.maximum.accumulate(trial.rate), trial.excess) for trial in trials]
        mean = common.plot_band(ax, grid, curves, label=f"{size:,} samples")
        ax.plot(grid[mean.argmin()], mean.min(), "k.")
        yield [f"{size:,}", *summarise(trials)]


def main(argv: Sequence[str] | None = None) -> None:
    options = common.parser(__doc__).parse_args(argv)
    rng = np.random.default_rng(options.seed)
    sizes, repeats = ((2000, 16_000), 1) if options.quick else ((1000, 2000, 4000, 8000, 16_000), 20)
    sources = {"Nested source": datasets.nested_source, "Unstructured source": datasets.random_source}
    figure, axes = common.new_figure(len(sources))
    for ax, (name, source) in zip(axes, sources.items(), strict=True):
        common.print_table(HEADER, study(source(options.seed), sizes, repeats, rng, ax), name)
        ax.set(title=name, xlabel="rate, bits", ylabel="excess risk, bits", ylim=(0, None))
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=len(sizes))
    common.save_figure(figure, options.out, "excess-risk")


if __name__ == "__main__":
    main()
