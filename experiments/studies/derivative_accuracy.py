"""The derivatives of `solve` against central differences, on problems with tasks and spare clusters."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import ibjax
from experiments import common

OUTPUTS = ("objective", "rate", "relevance", "risk", "encoder", "decoder")
SHAPE = (8, 3, 2)
"""Smaller tables are padded with empty rows and labels, so that one program serves them all."""
TIGHT = 1e-13


class Case(NamedTuple):
    """A problem as a function of three numbers: moves of the table, of λ and of the task weights."""

    table: Any
    direction: Any
    lam: Any
    task_weights: Any

    @jax.jit
    def moved(self, move: Any) -> tuple[ibjax.Problem, jax.Array]:
        table = self.table * (1 + move[0] * self.direction)
        weights = self.task_weights * (1 + move[2] * jnp.linspace(-1, 1, table.shape[2], dtype=table.dtype))
        problem = ibjax.Problem.from_tasks(list(table.transpose(2, 0, 1)), weights)
        return problem, self.lam + move[1] * (1 - self.lam)

    def solve(self, move: Any, **options: Any) -> ibjax.Solution:
        return ibjax.solve(*self.moved(move), **options)

    def outputs(self, move: Any, **options: Any) -> jax.Array:
        return summary(self.solve(move, **options))


@jax.jit
def summary(solution: ibjax.Solution) -> jax.Array:
    """[6]: one number for each output. An array is weighed by fixed random numbers."""
    arrays = [getattr(solution, name) for name in OUTPUTS]
    weights = [np.random.default_rng(0).uniform(0.5, 1.5, part.shape).astype(part.dtype) for part in arrays]
    return jnp.stack([(part * weight).sum() for part, weight in zip(arrays, weights, strict=True)])


def random_case(seed: int, shape: tuple[int, int, int] = SHAPE) -> Case:
    """Every other table has zero cells."""
    random = np.random.default_rng(seed)
    table = random.gamma(0.5, size=shape)
    table[random.integers(shape[0] - 3, shape[0] + 1) :] = 0
    table[:, random.integers(shape[1] - 1, shape[1] + 1) :] = 0
    table[random.random(shape) < 0.2 * (seed % 2)] = 0
    lam = np.asarray(random.uniform(0.75, 0.95))
    return Case(table, random.normal(size=shape), lam, random.uniform(0.5, 1.5, shape[2]))


def seeded_cases(first_seed: int = 0) -> Iterator[Case]:
    """The cases whose solution is neither trivial nor hard, and leaves clusters unused."""
    for case in map(random_case, itertools.count(first_seed)):
        solution = case.solve(np.zeros(3))
        is_soft = np.asarray(solution.encoder)[case.table.any((1, 2))].max(1).min() < 0.99
        if is_soft and 1 < solution.n_active < SHAPE[0]:
            yield case


def differences(function: Callable[[np.ndarray], Any], size: int = 3) -> tuple[np.ndarray, np.ndarray]:
    """The first and second central differences at zero, on the last axes."""

    def at(move: np.ndarray) -> np.ndarray:
        return np.asarray(function(move))

    first = np.stack([at(move) - at(-move) for move in 1e-5 * np.eye(size)], -1) / 2e-5
    moves, centre = 2e-4 * np.eye(size), at(np.zeros(size))

    def bend(move: np.ndarray) -> np.ndarray:
        return (at(move) + at(-move) - 2 * centre) / 2e-4**2

    along = [bend(move) for move in moves]
    second = np.empty((*first.shape, size))
    for i, j in itertools.combinations_with_replacement(range(size), 2):
        mixed = along[i] if i == j else (bend(moves[i] + moves[j]) - along[i] - along[j]) / 2
        second[..., i, j] = second[..., j, i] = mixed
    return first, second


def automatic(function: Callable[[Any], Any], size: int = 3) -> tuple[np.ndarray, ...]:
    """The forward and the reverse Jacobian, and the Hessian, at zero.

    They are taken a column at a time, since under the `vmap` of `jax.hessian` the solver compiles again.
    """

    def with_reverse(move: Any) -> tuple[Any, list]:
        values, pull = jax.vjp(function, move)
        return values, [pull(row)[0] for row in np.eye(len(values))]

    columns = [jax.jvp(with_reverse, (np.zeros(size),), (move,)) for move in np.eye(size)]
    (_, reverse), _ = columns[0]
    forward, hessian = zip(*(changes for _, changes in columns), strict=True)
    return np.stack(forward, -1), np.array(reverse), np.stack(hessian, -1)


def in_float32(case: Case, **options: Any) -> np.ndarray:
    """The reverse Jacobian."""
    case = Case(*(np.asarray(part, np.float32) for part in case))
    _, pull = jax.vjp(lambda move: case.outputs(move, **options), np.zeros(3, np.float32))
    return np.array([pull(row)[0] for row in np.eye(len(OUTPUTS), dtype=np.float32)])


def relative_error(found: Any, expected: np.ndarray) -> np.ndarray:
    """For each output, the largest error over the largest entry."""
    axes = tuple(range(1, expected.ndim))
    return np.abs(np.asarray(found) - expected).max(axes) / np.abs(expected).max(axes)


def worst_errors(n_cases: int, first_seed: int = 0) -> dict[str, np.ndarray]:
    errors = []
    for case in itertools.islice(seeded_cases(first_seed), n_cases):
        first, second = differences(lambda move, case=case: case.outputs(move, tol=TIGHT))
        found = (*automatic(case.outputs), in_float32(case))
        errors.append(list(map(relative_error, found, (first, first, second, first))))
    return dict(zip(("forward", "reverse", "Hessian", "reverse, float32"), np.max(errors, 0), strict=True))


def main() -> None:
    options = common.parser(__doc__).parse_args()
    jax.config.update("jax_enable_x64", True)
    n_cases = 3 if options.quick else 50
    errors = worst_errors(n_cases, options.seed)
    rows = ([name, *(f"{error:.0e}" for error in row)] for name, row in errors.items())
    common.print_table(["", *OUTPUTS], rows, f"The worst relative error over {n_cases} problems")


if __name__ == "__main__":
    main()
