"""Short sweeps of the colour model and of 20 Newsgroups, in float32 and float64."""

import time

import jax
import numpy as np

import ibjax
from experiments.common import parser, print_table
from experiments.data import datasets


def main() -> None:
    options = parser(__doc__, data="required").parse_args()
    jax.config.update("jax_enable_x64", True)
    model = datasets.colour_model(options.data)
    words = datasets.words_by_class(datasets.newsgroups(options.data))[: 500 if options.quick else None]
    work = [
        ("20 Newsgroups", words, {"lam": [0.9, 0.99], "n_clusters": 50}),
        ("colour", model.p_x[:, None] * model.p_y_given_x, {"beta": [1.1, 2, 5]}),
    ]
    rows = []
    for name, table, settings in work[: 1 if options.quick else None]:
        for dtype in ("float32", "float64"):
            started = time.perf_counter()
            curve = jax.device_get(ibjax.sweep(table.astype(dtype), **settings))
            figures = (", ".join(f"{value:.6f}" for value in curve.objective), curve.n_active.tolist())
            rows.append(
                (name, dtype, *figures, np.all(curve.converged), f"{time.perf_counter() - started:.0f}")
            )
    print_table(("Table", "dtype", "Objectives", "Clusters", "Converged", "Seconds, with compiling"), rows)


if __name__ == "__main__":
    main()
