"""Row blocks change no answer, and keep memory in proportion to the table."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp, softmax

import ibjax
from ibjax.tables import kernel
from ibjax.tables.dense import DenseTable


@pytest.mark.parametrize(
    ("n_rows", "dtype", "atol"), [(2051, np.float64, 1e-12), (600_001, np.float32, 2e-5)]
)
def test_a_step_across_uneven_blocks_matches_numpy(n_rows, dtype, atol):
    rng = np.random.default_rng(0)
    joint = rng.dirichlet(np.ones(8 * n_rows)).reshape(n_rows, 8)
    conditional = joint / joint.sum(1, keepdims=True)
    encoder = softmax(5 * conditional[:, :3], axis=1)
    state = joint.T @ encoder
    wanted = softmax(conditional @ (np.log(state.sum(0)) + 9 * np.log(state / state.sum(0))), axis=1)
    assert_allclose(jax.jit(ibjax.step)(joint.astype(dtype), encoder, 0.9), wanted, atol=atol)


def test_a_softmax_over_rows_is_the_same_across_blocks():
    # The blocks' largest scores differ by hundreds, in both directions.
    rng = np.random.default_rng(0)
    joint, scores = rng.dirichlet(np.ones(3 * 2051)).reshape(-1, 3, 1), rng.normal(size=(2051, 3))
    scores += np.arange(2051)[:, None] * [0.5, 0, -0.5]

    @jax.jit
    def run(table, scores):
        rows = table.rows()
        return kernel.softmax_over_rows(
            rows, lambda block, own: own + kernel.log_mass(block)[:, None], rows.pad(scores)
        )

    total, log_norm = run(DenseTable(joint), scores)
    logits = scores + np.log(joint.sum(1))
    assert_allclose(total, (joint[..., 0] / joint.sum(1)).T @ softmax(logits, axis=0), atol=1e-12)
    assert_allclose(log_norm, logsumexp(logits, axis=0), atol=1e-10)


def test_a_tall_solve_holds_one_copy_of_the_table_and_no_encoder():
    cells = jax.ShapeDtypeStruct((10_000_000, 8, 1), np.float32)

    def rate(table):
        problem = ibjax.Problem(table, has_side=False)
        return ibjax.solve(problem, beta=20, n_clusters=32, solver=ibjax.BlahutArimoto()).rate

    memory = jax.jit(rate).lower(DenseTable(cells)).compile().memory_analysis()
    assert memory.temp_size_in_bytes < 2 * 4 * cells.size
