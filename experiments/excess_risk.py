"""Excess risk against rate, for several training sizes, and the rate that held-out samples choose."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

import ibjax
from experiments import common, datasets

HELD_OUT_SHARE = 0.25
"""As many more samples are drawn to choose the rate."""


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


def main(argv: Sequence[str] | None = None) -> None:
    options = common.parser(__doc__).parse_args(argv)
    rng = np.random.default_rng(options.seed)
    sizes, repeats = ((1000, 16_000), 1) if options.quick else ((1000, 2000, 4000, 8000, 16_000), 20)
    source = datasets.random_source(options.seed)
    figure, (ax,) = common.new_figure()
    rows = []
    for size in sizes:
        trials = [run_trial(source, size, rng) for _ in range(repeats)]
        rows.append([f"{size:,}", *summarise(trials)])
        grid = np.linspace(0, min(trial.rate.max() for trial in trials), 100)
        curves = [np.interp(grid, np.maximum.accumulate(trial.rate), trial.excess) for trial in trials]
        mean = common.plot_band(ax, grid, curves, label=f"{size:,} samples")
        ax.plot(grid[mean.argmin()], mean.min(), "k.")
    ax.set(xlabel="rate, bits", ylabel="excess risk, bits", yscale="log")
    ax.legend(fontsize="small")
    header = [
        "Best rate",
        "Chosen rate",
        "Excess at rate 0",
        "at the best",
        "at full rate",
        "Cost of choosing",
    ]
    common.print_table(["Samples", *header, "Minimum inside"], rows)
    common.save_figure(figure, options.out, "excess-risk")


if __name__ == "__main__":
    main()
