"""A sparse table gives the dense table's answers."""

import jax
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import coo_array, csr_array, csr_matrix
from scipy.special import entr

import ibjax
from ibjax import Problem
from ibjax.tables import sparse


def counts_of(shape, seed=0, filled=0.6):
    """With an empty row and an empty label."""
    rng = np.random.default_rng(seed)
    counts = rng.integers(1, 30, shape) * (rng.random(shape) < filled)
    counts[2], counts[:, -1] = 0, 0
    return counts.astype(float)


def in_blocks(counts, rows):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sparse, "BLOCK_ROWS", rows)
        return Problem.from_joint(coo_array(counts))


@pytest.mark.parametrize(
    ("shape", "filled", "n_blocks"), [((9, 70, 3), 0.5, 1), ((101, 5, 2), 0.2, 5), ((40, 300, 1), 0.01, 1)]
)
def test_products_and_entropies_match_numpy(shape, filled, n_blocks):
    counts = counts_of(shape, filled=filled)
    table = in_blocks(counts, 20).table
    rng = np.random.default_rng(1)
    weights, amounts = rng.normal(size=(shape[1] * shape[2], 3)), rng.normal(size=(shape[0], 3))

    @jax.jit
    def run(table, weights, amounts):
        def visit(block, own):
            per_row = (block.mass, block.index, block.average(weights), *block.label_entropy(shape[2]))
            squares = block.sum_cells(lambda cell, weight, own: cell**2 * weight * own, weights, own)
            return block.gather(own), (*per_row, squares)

        rows = table.rows()
        gathered, per_row = rows.scan(visit, rows.pad(amounts))
        return gathered, *map(rows.unpad, per_row)

    mass = counts.sum((1, 2))
    conditional = counts / np.maximum(mass, 1)[:, None, None]
    flat = conditional.reshape(shape[0], -1)
    entropies = entr(flat).sum(1), entr(conditional.sum(1)).sum(1)
    expected = (flat.T @ amounts, mass / mass.sum(), np.arange(shape[0]), flat @ weights, *entropies)
    expected += (flat**2 @ weights * amounts,)
    assert len(table.by_row.row) == n_blocks
    for found, wanted in zip(run(table, weights, amounts), expected, strict=True):
        assert_allclose(found, wanted, atol=1e-13)


@pytest.mark.parametrize(
    "solver",
    [
        ibjax.ClusterSearch(),
        ibjax.BlahutArimoto(),
        ibjax.BlahutArimoto("paper"),
        ibjax.GradientDescent(optax.adam(0.1)),
    ],
    ids=["search", "direct", "paper", "adam"],
)
def test_every_solver_agrees_with_the_dense_table(solver):
    counts = counts_of((8, 3, 2))
    # Over thousands of steps, Adam magnifies a difference in rounding.
    steps = 60 if isinstance(solver, ibjax.GradientDescent) else None
    found = ibjax.solve(coo_array(counts), beta=6, solver=solver, max_steps=steps, compiled=True)
    wanted = ibjax.solve(counts, beta=6, solver=solver, max_steps=steps)
    assert wanted.relevance > 0.1
    assert found.status == wanted.status
    for name in ("rate", "relevance", "objective", "encoder"):
        assert_allclose(getattr(found, name), getattr(wanted, name), atol=1e-7, err_msg=name)


def test_evaluate_step_and_critical_lambda_agree_across_blocks():
    counts = counts_of((41, 3, 2))
    problem = in_blocks(counts, 13)
    encoder = np.random.default_rng(2).dirichlet(np.ones(3), 41)
    assert len(problem.table.by_row.row) == 3
    for call in (
        lambda table: ibjax.evaluate(table, encoder),
        lambda table: ibjax.step(table, encoder, 0.9),
        lambda table: ibjax.step(table, encoder, 0.9, rule="paper"),
        ibjax.critical_lambda,
    ):
        for found in (jax.jit(call)(problem), call(problem)):
            jax.tree.map(lambda a, b: assert_allclose(a, b, atol=1e-12), found, call(counts))


def test_the_gradient_in_the_stored_cells_matches_finite_differences():
    counts = counts_of((8, 3, 2))
    problem, cells = Problem.from_joint(coo_array(counts)), counts[counts > 0]

    def rate(cells):
        return ibjax.solve(problem.with_cells(cells), beta=6, solver=ibjax.BlahutArimoto(), tol=1e-12).rate

    direction = cells * np.random.default_rng(3).normal(size=len(cells))
    slope = (rate(cells + 1e-5 * direction) - rate(cells - 1e-5 * direction)) / 2e-5
    assert abs(slope) > 1e-2
    assert_allclose(jax.grad(rate)(cells) @ direction, slope, rtol=1e-6)


def test_a_sparse_solve_lowers_for_gpu_and_tpu():
    problem = Problem.from_joint(coo_array(counts_of((8, 3, 2))))
    program = jax.jit(lambda beta: ibjax.solve(problem, beta=beta, solver=ibjax.BlahutArimoto()).rate)
    assert "callback" not in jax.export.export(program, platforms=["cuda", "tpu"])(6.0).mlir_module()


def test_a_huge_table_is_never_made_dense():
    # Dense, this would be 320 GB. Each task's label names the row, so it keeps all that the encoder does.
    n = 200_000
    row = np.arange(n)
    problem = Problem.from_joint(coo_array((np.ones(n, np.float32), (row, row % 2, row // 2)), (n, 2, n)))
    figures = ibjax.evaluate(problem, np.eye(2, dtype=np.float32)[row % 2])
    assert problem.dtype == np.float32
    assert_allclose([figures.rate, figures.relevance], 1, atol=1e-4)


def test_repeated_and_unsorted_cells_are_summed_and_the_input_is_untouched():
    given = coo_array(([1, 2, 3, 0], ([1, 0, 1, 0], [1, 0, 1, 1])), shape=(3, 2))
    assert_allclose(Problem.from_joint(given).joint, np.array([[2, 0], [0, 4], [0, 0]]) / 6)
    assert given.data.tolist() == [1, 2, 3, 0]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (csr_array([[1, 0], [0, -2]]), r"table\[1, 1\] is negative"),
        (csr_matrix([[1, np.nan]]), r"table\[0, 1\] is NaN"),
        (csr_array((3, 2)), "all zero"),
        (coo_array(np.ones(3)), "rank 2 or 3"),
        (coo_array(([1], ([0], [0])), shape=(2, 2**31)), r"under 2\*\*31"),
    ],
)
def test_bad_sparse_input_is_named(table, message):
    with pytest.raises(ValueError, match=message):
        Problem.from_joint(table)
