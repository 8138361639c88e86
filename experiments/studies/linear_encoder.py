"""A linear map of the colour coordinates, trained from minibatches, against a free table of probabilities."""

from typing import Any

import jax
import numpy as np
import optax

import ibjax
from experiments import common
from experiments.data import datasets

LAM = 0.6
N_CLUSTERS = 16


def linear(parameters: Any, colours: jax.Array) -> jax.Array:
    slopes, offsets = parameters
    return colours @ slopes + offsets[None, :]


def main() -> None:
    options = common.parser(__doc__, data="required").parse_args()
    jax.config.update("jax_enable_x64", True)
    model = datasets.colour_model(options.data)
    table = model.p_x[:, None] * model.p_y_given_x
    colours = (model.cielab - model.cielab.mean(0)) / model.cielab.std()
    x, y = (axis.ravel() for axis in np.indices(table.shape))
    start = (np.random.default_rng(options.seed).normal(size=(3, N_CLUSTERS)), np.zeros(N_CLUSTERS))
    steps = 200 if options.quick else 10_000
    optimizer = optax.adam(optax.cosine_decay_schedule(0.05, steps))
    trained = ibjax.train_encoder(
        linear, start, colours[x], y, lam=LAM, optimizer=optimizer, steps=steps, sample_weight=table.ravel()
    )
    best = ibjax.solve(table, LAM, n_clusters=N_CLUSTERS)
    rows = (
        [name, size * N_CLUSTERS, *(float(value) for value in (found.rate, found.relevance, found.objective))]
        for name, size, found in (
            ("linear, from minibatches", 4, trained),
            ("table, by `solve`", len(table), best),
        )
    )
    common.print_table(["encoder", "parameters", "rate", "relevance", "objective"], rows)


if __name__ == "__main__":
    main()
