import jax
import numpy as np
import pytest

from ibjax.fixed_point.symmetric import direct_inverse, minimal_residual

SIZE = 24
SPECTRA = {
    "definite": np.linspace(0.1, 1, SIZE),
    "ill-conditioned": np.geomspace(1e-6, 1, SIZE),
    "indefinite": np.r_[-0.5, -1e-3, np.linspace(0.01, 1, SIZE - 2)],
    "singular": np.r_[0, 0, np.linspace(0.1, 1, SIZE - 2)],
    "identity": np.ones(SIZE),
}


@jax.jit
def both(matrix, right_side):
    def operator(vector):
        return matrix @ vector

    return direct_inverse(operator, right_side)(right_side), minimal_residual(operator, right_side)


@pytest.mark.parametrize("scale", [1, 0, 1e-200, 1e200])
@pytest.mark.parametrize("spectrum", SPECTRA)
def test_both_inverses_give_the_shortest_solution(spectrum, scale):
    random = np.random.default_rng(0)
    basis = np.linalg.qr(random.normal(size=(SIZE, SIZE)))[0]
    matrix = basis * SPECTRA[spectrum] @ basis.T
    answer = basis @ (random.normal(size=SIZE) * (SPECTRA[spectrum] != 0))
    for found in both(matrix, matrix @ answer * scale):
        np.testing.assert_allclose(found, answer * scale, atol=1e-5 * scale, rtol=0)


def test_a_right_side_outside_the_range_gets_a_least_squares_solution():
    values = np.r_[0, np.repeat([0.25, 1], [11, 12])]
    for found in both(np.diag(values), np.ones(SIZE)):
        np.testing.assert_allclose(found[1:], 1 / values[1:], rtol=1e-9)
        assert abs(found[0]) < 10
