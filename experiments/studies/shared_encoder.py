"""One encoder shared by all tasks against one encoder for each, as data gets scarce."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from experiments import common
from experiments.data import datasets
from experiments.studies.categorical_tables import log_loss
from ibjax.estimators import MultiTaskClassifier

METHODS = ("shared encoder", "one for each task", "no compression")
SHAPE = (32, 3, 6)
N_TEST = 20_000

Split = tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame, pd.DataFrame]
"""Inputs and labels to train on, then to test on."""


def synthetic_split(source: np.ndarray, n_train: int, rng: np.random.Generator) -> Split:
    """Every row has a label for every task."""
    x = rng.integers(len(source), size=n_train + N_TEST)
    thresholds = np.cumsum(source / source.sum(1, keepdims=True), axis=1)[x, :-1]
    labels = pd.DataFrame((rng.random((len(x), 1, source.shape[2])) > thresholds).sum(1))
    inputs = pd.DataFrame({"x": x})
    return inputs[:n_train], labels[:n_train], inputs[n_train:], labels[n_train:]


def flare_split(folder: Path, n_train: int, rng: np.random.Generator) -> Split:
    """The first three columns as one input; the tasks are whether there was a C, an M and an X flare."""
    columns, flares = datasets.solar_flare(folder)
    order = rng.permutation(len(columns))
    inputs, labels = columns.iloc[order, :3].sum(axis=1).to_frame("region"), flares.iloc[order] > 0
    return inputs[:n_train], labels[:n_train], inputs[n_train:], labels[n_train:]


def compare(split: Split, seed: int) -> list[float]:
    """The test log-loss of each method. All three cross-validate their smoothing."""
    x, y, x_test, y_test = split
    new = partial(MultiTaskClassifier, random_state=seed)
    separate = [new().fit(x, task) for _, task in y.items()]
    uncompressed = [new(1, n_clusters=len(x)).fit(x, task) for _, task in y.items()]
    return [
        log_loss(models, x_test, y_test, len(x)) for models in ([new().fit(x, y)], separate, uncompressed)
    ]


def main(argv: Sequence[str] | None = None) -> None:
    options = common.parser(__doc__, data="optional").parse_args(argv)
    rng = np.random.default_rng(options.seed)
    sizes, repeats = ((200,), 1) if options.quick else ((50, 125, 300, 750), 8)
    sources = {
        "Related tasks": datasets.related_tasks(options.seed, SHAPE),
        "Unrelated tasks": datasets.random_source(options.seed, SHAPE),
    }
    studies: dict[str, Callable[..., Split]] = {
        name: partial(synthetic_split, p) for name, p in sources.items()
    }
    if options.data:
        studies["Solar flare"] = partial(flare_split, options.data)
    figure, axes = common.new_figure(len(studies))
    rows = []
    for ax, (name, draw) in zip(axes, studies.items(), strict=True):
        losses = np.array(
            [[compare(draw(size, rng), options.seed) for size in sizes] for _ in range(repeats)]
        )
        for method, curves in zip(METHODS, losses.transpose(2, 0, 1), strict=True):
            common.plot_band(ax, sizes, curves, marker=".", label=method)
        if name in sources:
            least = datasets.least_risk(sources[name])
            ax.axhline(least, color="grey", linestyle=":", label="the true law")
        ax.set(title=name, xlabel="training rows", ylabel="test log-loss, bits", xscale="log")
        ax.set_xticks(sizes, map(str, sizes))
        ax.minorticks_off()
        for size, runs in zip(sizes, losses.swapaxes(0, 1), strict=True):
            gain = runs[:, 1] - runs[:, 0]
            error = gain.std() / np.sqrt(max(repeats - 1, 1))
            rows.append(
                [name, size, *(f"{mean:.3f}" for mean in runs.mean(0)), f"{gain.mean():+.3f} ± {error:.3f}"]
            )
    axes[0].legend()
    common.print_table(["Source", "Rows", *map(str.capitalize, METHODS), "Gain from sharing"], rows)
    common.save_figure(figure, options.out, "shared-encoder")


if __name__ == "__main__":
    main()
