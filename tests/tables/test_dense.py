"""Row blocks change no answer, and keep memory in proportion to the table."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

import ibjax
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
    assert_allclose(ibjax.step(joint.astype(dtype), encoder, 0.9), wanted, atol=atol)


def test_a_tall_solve_holds_one_copy_of_the_table_and_no_encoder():
    cells = jax.ShapeDtypeStruct((10_000_000, 8, 1), np.float32)

    def rate(table):
        problem = ibjax.Problem(table, has_side=False)
        return ibjax.solve(problem, beta=20, n_clusters=32, solver=ibjax.BlahutArimoto()).rate

    memory = jax.jit(rate).lower(DenseTable(cells)).compile().memory_analysis()
    assert memory.temp_size_in_bytes < 2 * 4 * cells.size
