"""A training step around `BlahutArimoto()` with `init`, beside a layer written by hand.

The step descends on a channel that feeds 8 float32 tables of 16×6, with 4 clusters, each from its last
encoder. Each layer is timed in a process of its own, with no compilation cache.
"""

import json
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

import ibjax
from experiments.common import parser, print_table

BETA, STEPS = 6.0, 100


def by_hand(table: Array, start: Array) -> tuple[Array, Array, Array]:
    """Rate, relevance and encoder, from the plain iteration and a dense implicit derivative."""
    row_mass = table.sum(1, keepdims=True)

    def joint_of(encoder: Array) -> tuple[Array, Array]:
        joint = table.T @ encoder + 1e-30
        return joint, joint.sum(0)

    def residual(encoder: Array) -> Array:
        joint, mass = joint_of(encoder)
        return jax.nn.softmax(jnp.log(mass) + BETA * (table / row_mass) @ jnp.log(joint / mass)) - encoder

    def converge(residual: Callable[[Array], Array], start: Array) -> Array:
        def advance(run: tuple) -> tuple:
            change = residual(run[0])
            return run[0] + change, abs(change).max(), run[2] + 1

        first = start, jnp.ones_like(start, shape=()), 0
        return lax.while_loop(lambda run: (run[1] > 1e-6) & (run[2] < 20_000), advance, first)[0]

    def dense_solve(operator: Callable[[Array], Array], right: Array) -> Array:
        matrix = jax.jacobian(operator)(right).reshape(right.size, right.size)
        return jnp.linalg.solve(matrix, right.ravel()).reshape(right.shape)

    encoder = lax.custom_root(residual, lax.stop_gradient(start), converge, dense_solve)
    joint, mass = joint_of(encoder)
    rate = (row_mass * encoder * jnp.log2((encoder + 1e-30) / mass)).sum()
    return rate, (joint * jnp.log2(joint / mass / table.sum(0)[:, None])).sum(), encoder


def with_ibjax(table: Array, start: Array) -> tuple[Array, Array, Array]:
    found = ibjax.solve(table, beta=BETA, solver=ibjax.BlahutArimoto(), init=start)
    return found.rate, found.relevance, found.encoder


LAYERS = {"By hand": by_hand, "ibjax": with_ibjax}


def training_step(layer: Callable[..., Any], seed: int) -> tuple[Any, tuple[np.ndarray, np.ndarray]]:
    """The jitted step, and its first logits and encoders."""
    rng = np.random.default_rng(seed)
    sources = rng.dirichlet(np.full(16 * 6, 0.5), 8).reshape(8, 16, 6).astype(np.float32)

    def loss(logits: Array, encoders: Array) -> tuple[Array, Array]:
        tables = jnp.einsum("wx,bwy->bxy", jax.nn.softmax(logits), sources)
        rate, relevance, encoders = jax.vmap(layer)(tables, encoders)
        return jnp.mean((rate - 1) ** 2 - relevance), encoders

    @jax.jit
    def step(logits: Array, encoders: Array) -> tuple[Array, Array, Array]:
        (value, encoders), gradient = jax.value_and_grad(loss, has_aux=True)(logits, encoders)
        return logits - 3 * gradient, encoders, value

    return step, (4 * np.eye(16, dtype=np.float32), rng.dirichlet(np.ones(4), (8, 16)).astype(np.float32))


def measure(name: str, seed: int) -> list[float]:
    """The seconds to the end of the first step, the mean milliseconds of a later one, and the last loss."""
    jax.config.update("jax_enable_compilation_cache", False)
    step, state = training_step(LAYERS[name], seed)
    began = time.perf_counter()
    # XLA leaves some of its setting up to the first call.
    *state, loss = jax.block_until_ready(step(*state))
    ready = time.perf_counter()
    for _ in range(STEPS):
        *state, loss = jax.block_until_ready(step(*state))
    return [ready - began, 1e3 * (time.perf_counter() - ready) / STEPS, float(loss)]


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--layer", choices=LAYERS, help="time this one alone, in this process")
    given = options.parse_args()
    if given.layer:
        return print(json.dumps(measure(given.layer, given.seed)))
    command = [sys.executable, "-m", __spec__.name, "--seed", str(given.seed), "--layer"]
    runs = [
        [
            json.loads(subprocess.check_output([*command, name], cwd=Path(__file__).parents[2]))
            for name in LAYERS
        ]
        for _ in range(1 if given.quick else 3)
    ]
    rows = [(name, *best) for name, best in zip(LAYERS, np.min(runs, 0).tolist(), strict=True)]
    print_table(("Layer", "Compiling and the first step, s", "A later step, ms", "Last loss"), rows)


if __name__ == "__main__":
    main()
