"""Fixed-point iteration against gradient descent: the distance from the best known objective."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

import ibjax
from experiments import common
from experiments.data import datasets
from ibjax import plot

TARGET = 1e-3
N_WORDS = 1000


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
    counts = datasets.words_by_class(datasets.newsgroups(data))
    commonest = np.argsort(-counts.sum(1), kind="stable")[:N_WORDS]
    yield Source("20 Newsgroups", counts[commonest], 20, (0.7, 0.9, 0.99))


def print_table(source: Source, result: ibjax.Comparison) -> None:
    """Each cell is the final distance, then the steps and time to `TARGET` if most starts arrived."""

    def arrival(row: Any) -> str:
        distance = f"{row.distance:.0e}" if row.distance >= 1e-8 else "0"
        if math.isinf(row.steps_to_target):
            return distance
        return f"{distance}, **{row.steps_to_target:.0f}** in {_rounded(1e3 * row.seconds_to_target, 2)} ms"

    def cells(name: str, rows: Any) -> list[str]:
        rates = ", ".join(_rounded(rate, 1) for rate in rows.learning_rate.dropna())
        pace = _rounded(1e3 * (rows.seconds / rows.steps).median(), 2)
        return [name, *map(arrival, rows.itertuples()), pace, rates]

    best = ", ".join(f"{value:.5f}" for value in result.best)
    shape = "×".join(map(str, source.table.shape))
    common.print_table(
        ["solver", *(f"λ = {lam:g}" for lam in source.lam), "ms a step", "learning rates"],
        (cells(*group) for group in result.to_frame().groupby("solver", sort=False)),
        f"**{source.name}**, {shape}, {source.n_clusters} clusters. Best known objectives: {best}.",
    )


def _rounded(value: float, digits: int) -> str:
    return f"{float(f'{value:.{digits}g}'):g}"


def draw(results: dict[str, ibjax.Comparison], folder: Path | None) -> None:
    for against in ("steps", "seconds"):
        figure, panels = common.new_figure(3, len(results))
        for place, ax in enumerate(panels):
            name, result = list(results.items())[place // 3]
            plot.comparison(result, place % 3, against=against, ax=ax)
            ax.set_title(f"{name}, {ax.get_title()}")
            ax.legend().remove()
        figure.legend(
            *panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=7, frameon=False
        )
        common.save_figure(figure, folder, f"comparison-{against}")


def main() -> None:
    options = common.parser(__doc__, data="optional").parse_args()
    jax.config.update("jax_enable_x64", True)
    size = {"starts": 1, "max_steps": 50} if options.quick else {"starts": 3, "max_steps": 1000}
    size["compiled"] = True
    results = {}
    for source in sources(options.data, options.seed):
        result = ibjax.compare(
            source.table, source.lam, n_clusters=source.n_clusters, target=TARGET, key=options.seed, **size
        )
        print_table(source, result)
        results[source.name] = result
    draw(results, options.out)


if __name__ == "__main__":
    main()
