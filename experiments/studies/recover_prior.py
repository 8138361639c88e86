"""Recover a source's prior p(x) from the optimal encoder that it gave, knowing p(y|x) and λ."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy.optimize import least_squares

import ibjax
from experiments import common

LAM = 0.78
SHAPE = (8, 6)


def recover(channel: np.ndarray, observed: np.ndarray, max_solves: int) -> Any:
    """Gauss-Newton steps from the uniform prior; the result's `x` holds the prior's logits."""

    def misfit(scores: Any) -> jax.Array:
        problem = ibjax.Problem.from_conditional(jax.nn.softmax(scores), channel)
        # A local solver that starts from the observed encoder keeps its numbering of the clusters.
        found = ibjax.solve(problem, LAM, solver=ibjax.BlahutArimoto(), init=observed)
        # Most of the evidence lies in the small probabilities.
        return jnp.log((found.encoder + 1e-12) / (observed + 1e-12)).ravel()

    return least_squares(misfit, np.zeros(len(channel)), jax.jacfwd(misfit), max_nfev=max_solves, gtol=1e-14)


def main() -> None:
    options = common.parser(__doc__).parse_args()
    jax.config.update("jax_enable_x64", True)
    random = np.random.default_rng(options.seed)
    prior = random.dirichlet(np.full(SHAPE[0], 5))
    channel = random.dirichlet(np.full(SHAPE[1], 0.5), SHAPE[0])
    truth = ibjax.solve(ibjax.Problem.from_conditional(prior, channel), LAM)
    observed = np.asarray(truth.encoder)[:, : int(truth.n_active)]

    fit = recover(channel, observed, 5 if options.quick else 100)
    found = np.asarray(jax.nn.softmax(fit.x))
    rows = ([name, *(f"{p:.4f}" for p in row)] for name, row in {"true": prior, "recovered": found}.items())
    common.print_table(["x", *map(str, range(SHAPE[0]))], rows)
    # Adding a number to every logit changes nothing, so one direction is always free.
    free = SHAPE[0] - 1 - np.linalg.matrix_rank(fit.jac, tol=1e-8)
    print(
        f"{observed.shape[1]} clusters, {fit.nfev} solves. Worst errors: {np.abs(fit.fun).max():.0e} in the "
        f"log encoder, {np.abs(found - prior).max():.0e} in the prior. Open directions: {free}."
    )


if __name__ == "__main__":
    main()
