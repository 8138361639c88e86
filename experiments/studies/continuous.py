"""Gaussian variables: the exact curve, the solver on binned samples, and a small network trained by optax."""

import jax
import numpy as np
import optax

import ibjax
from experiments.common import new_figure, parser, print_table, save_figure

COVARIANCE = np.array([[1, 0.85, 0.5], [0.85, 1, 0.6], [0.5, 0.6, 1]])
"""Of X, Y and the variable whose bins are Z."""
BETAS = (1.8, 2.2, 3, 4, 6)
X_BINS, Y_BINS, Z_BINS, HIDDEN, CLUSTERS = 40, 20, 8, 32, 12


def network(parameters: tuple, x: jax.Array) -> jax.Array:
    first, offset, second = parameters
    return jax.nn.tanh(x @ first + offset) @ second


def cut(values: np.ndarray, like: np.ndarray, n_bins: int) -> np.ndarray:
    return np.searchsorted(np.quantile(like, np.arange(1, n_bins) / n_bins), values)


def main() -> None:
    given = parser(__doc__).parse_args()
    jax.config.update("jax_enable_x64", True)
    rng, n_samples = np.random.default_rng(given.seed), 2000 if given.quick else 20_000
    train, check, test = (
        rng.multivariate_normal(np.zeros(3), COVARIANCE, n) for n in n_samples * np.array([1, 1, 5])
    )
    start = (rng.normal(size=(1, HIDDEN)), rng.normal(size=HIDDEN), 0.1 * rng.normal(size=(HIDDEN, CLUSTERS)))
    steps, (figure, axes), rows = 200 if given.quick else 4000, new_figure(2), []
    optimizer = optax.adam(optax.cosine_decay_schedule(0.03, steps))
    for ax, has_side in zip(axes, (False, True), strict=True):
        old, held, new = (
            (part[:, :1], part[:, 1], *[cut(part[:, 2], train[:, 2], Z_BINS)] * has_side)
            for part in (train, check, test)
        )
        exact = ibjax.gaussian(
            COVARIANCE, [0], [1], [2] if has_side else None, beta=np.geomspace(1, 60, 2000)
        )
        ax.plot(exact.rate, exact.relevance, color="black", label="exact")
        binned = ibjax.Problem.from_samples(
            cut(train[:, 0], train[:, 0], X_BINS), cut(old[1], old[1], 12), *old[2:]
        )
        curve = ibjax.sweep(binned, beta=BETAS)
        ax.plot(curve.rate, curve.relevance, "s", fillstyle="none", label="solver on binned samples")
        points = []
        for beta in BETAS[: 1 if given.quick else None]:
            settings = {"beta": beta, "optimizer": optimizer, "steps": steps, "y_bins": Y_BINS}
            trained = ibjax.train_encoder(network, start, *old, validation=held, **settings)
            # Fresh samples, since the validation samples chose the parameters.
            encoder = jax.nn.softmax(network(trained.parameters, new[0]))
            problem = ibjax.Problem.from_samples(
                np.arange(len(test)), np.searchsorted(trained.y_edges, new[1]), *new[2:]
            )
            fresh = ibjax.evaluate(problem, encoder)
            points.append((float(trained.held_out_rate), float(trained.held_out_relevance)))
            under = [
                np.interp(rate, exact.rate, exact.relevance) - kept
                for rate, kept in (points[-1], (fresh.rate, fresh.relevance))
            ]
            rows.append(("yes" if has_side else "no", beta, *points[-1], *(f"{part:.3f}" for part in under)))
        ax.plot(*np.transpose(points), "o", label="network, held out")
        ax.set(
            xlabel="rate (bits)",
            ylabel="relevance (bits)",
            title="With Z" if has_side else "Without Z",
            xlim=(0, 2.8),
        )
    axes[0].legend(frameon=False)
    save_figure(figure, given.out, "continuous")
    print_table(
        ("Z", "β", "Held-out rate", "Held-out relevance", "Under the curve", "Its encoder, on fresh samples"),
        rows,
    )


if __name__ == "__main__":
    main()
