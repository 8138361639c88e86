"""Learn the task weights under which one shared encoder keeps equally much about every task."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

import ibjax
from experiments import common
from experiments.data import datasets

LAM = 0.9


def task_relevance(scores: Any, tables: Any) -> jax.Array:
    """[tasks]: each task's relevance, in bits, when the weights are softmax(scores)."""
    problem = ibjax.Problem.from_tasks(tables, jax.nn.softmax(scores))
    return ibjax.solve(problem, LAM).task_relevance


def balance(tables: Any, steps: int) -> jax.Array:
    """The scores after Adam has descended the variance of the tasks' relevance."""
    slope = jax.grad(lambda scores: task_relevance(scores, tables).var())
    optimizer = optax.adam(optax.cosine_decay_schedule(0.1, steps), b1=0.7)
    scores = jnp.zeros(len(tables))
    memory = optimizer.init(scores)
    for _ in range(steps):
        update, memory = optimizer.update(slope(scores), memory)
        scores += update
    return scores


def main() -> None:
    options = common.parser(__doc__).parse_args()
    jax.config.update("jax_enable_x64", True)
    tables = list(datasets.random_source(options.seed, (24, 3, 3), 0.3).transpose(2, 0, 1))
    rows = []
    for name, scores in {
        "equal": jnp.zeros(3),
        "learned": balance(tables, 10 if options.quick else 150),
    }.items():
        figures = (jax.nn.softmax(scores), task_relevance(scores, tables))
        rows.append([name, *(", ".join(f"{value:.4f}" for value in np.asarray(part)) for part in figures)])
    common.print_table(["", "task weights", "relevance of each task, bits"], rows)


if __name__ == "__main__":
    main()
