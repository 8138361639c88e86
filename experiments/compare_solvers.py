"""Fixed-point iteration against gradient descent: the distance from the best known objective."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

import ibjax
from experiments import common, datasets
from ibjax import plot

TARGET = 1e-3
N_WORDS = 2000


class Source(NamedTuple):
    name: str
    table: np.ndarray
    n_clusters: int
    lam: tuple[float, ...]


def sources(data: Path | None, seed: int) -> Iterator[Source]:
    yield Source("Three tasks", datasets.related_tasks(seed, (64, 4, 3), 6, 0.3), 32, (0.9, 0.97, 0.995))
    if data is None:
        return
    colour = datasets.colour_model(data)
    yield Source("Colour", colour.p_x[:, None] * colour.p_y_given_x, 16, (0.52, 0.6, 0.9))
    train = datasets.newsgroups(data).train
    _, classes = np.unique(train.labels[:, 1], return_inverse=True)
    counts = train.counts.T @ np.eye(classes.max() + 1)[classes]
    commonest = np.argsort(-counts.sum(1), kind="stable")[:N_WORDS]
    yield Source("20 Newsgroups", counts[commonest], 20, (0.7, 0.9, 0.99))


def print_tables(source: Source, result: ibjax.Comparison) -> None:
    frame = result.to_frame()

    def table(title: str, cell: Any, note: Any = lambda rows: []) -> None:
        header = [f"λ = {lam:g}" for lam in source.lam]
        rows = (
            [name, *map(cell, rows.itertuples()), *note(rows)]
            for name, rows in frame.groupby("solver", sort=False)
        )
        common.print_table(["solver", *header, title], rows)

    def arrival(row: Any) -> str:
        arrived = math.isfinite(row.steps_to_target)
        reached = (
            f", {row.steps_to_target:.0f} steps, {1e3 * row.seconds_to_target:.3g} ms" if arrived else ""
        )
        return f"{row.distance:.0e}{reached}" if row.distance >= 1e-8 else f"0{reached}"

    def notes(rows: Any) -> list[str]:
        rates = ", ".join(f"{float(f'{rate:.1g}'):g}" for rate in rows.learning_rate.dropna())
        return [f"{1e3 * (rows.seconds / rows.steps).median():.2g}" + (f" (rates {rates})" if rates else "")]

    best = ", ".join(f"{value:.5f}" for value in result.best)
    shape = "×".join(map(str, source.table.shape))
    print(f"**{source.name}**, {shape}, {source.n_clusters} clusters. Best known objectives: {best}.\n")
    table("ms a step", arrival, notes)


def main() -> None:
    options = common.parser(__doc__, data="optional").parse_args()
    jax.config.update("jax_enable_x64", True)
    size = {"starts": 1, "max_steps": 50} if options.quick else {"starts": 5, "max_steps": 1000}
    results = {}
    for source in sources(options.data, options.seed):
        result = ibjax.compare(
            source.table, source.lam, n_clusters=source.n_clusters, target=TARGET, key=options.seed, **size
        )
        print_tables(source, result)
        results[source.name] = result
    for against in ("steps", "seconds"):
        figure, panels = common.new_figure(3, len(results))
        for place, ax in enumerate(panels):
            name, result = list(results.items())[place // 3]
            plot.comparison(result, place % 3, against=against, ax=ax)
            ax.set_title(f"{name}, {ax.get_title()}")
            if place:
                ax.get_legend().remove()
        common.save_figure(figure, options.out, f"comparison-{against}")


if __name__ == "__main__":
    main()
