"""The Gaussian closed form, against log-determinants, finite differences and the discrete solver."""

import jax
import numpy as np
import pandas as pd
import pytest
from scipy.linalg import block_diag
from scipy.stats import multivariate_normal

import ibjax

X, Y, Z = [4, 0, 2], [1, 5], [6, 3]
PAIR = np.array([[1, 0.9], [0.9, 1]])
TIED = np.eye(7)
TIED[[4, 0, 1, 5], [1, 5, 4, 0]] = 0.8


def random_covariance(seed, size=7):
    factor = np.random.default_rng(seed).normal(size=(size, size + 2))
    return factor @ factor.T


def figures_of(projection, covariance, x, y, z):
    """I(X;U|Z) and I(Y;U|Z) of U = A·X + standard noise."""

    def spread(given):
        cross = covariance[np.ix_(x, given)]
        left = covariance[np.ix_(x, x)] - cross @ np.linalg.pinv(covariance[np.ix_(given, given)]) @ cross.T
        return np.linalg.slogdet(projection @ left @ projection.T + np.eye(len(x)))[1] / np.log(4)

    return spread(z), spread(z) - spread(y + z)


def figures(covariance, beta):
    return ibjax.gaussian(covariance, X, Y, Z, beta=beta)[2:4]


@pytest.mark.parametrize("z", [[], Z])
@pytest.mark.parametrize("seed", range(10))
def test_the_figures_are_those_of_the_projection_and_no_other_does_better(seed, z):
    covariance, random = random_covariance(seed), np.random.default_rng(seed)
    curve = jax.device_get(ibjax.gaussian(covariance, X, Y, z, beta=[0, 1, 1.5, 3, 10, 1000]))
    assert curve.rate[-1] > 1
    for lam, beta, rate, relevance, objective, projection, critical in zip(*curve, strict=True):
        np.testing.assert_allclose([rate, relevance], figures_of(projection, covariance, X, Y, z), atol=1e-9)
        assert projection.any(1).tolist() == (beta > critical).tolist() and critical[2] == np.inf
        for size in (1e-3, 0.1, 1):
            other = figures_of(projection + size * random.normal(size=(3, 3)), covariance, X, Y, z)
            assert lam * other[1] - (1 - lam) * other[0] <= objective + 1e-12


def along(step, covariance):
    found = ibjax.gaussian(covariance + step * random_covariance(1) / 10, X, Y, Z, beta=6 + step)
    return jax.numpy.append(jax.numpy.stack([found.rate, found.relevance]), found.projection)


@jax.jit
def two_derivatives(covariance):
    return jax.jvp(lambda step: jax.jacrev(along)(step, covariance), (0.0,), (1.0,))


@pytest.mark.parametrize("is_tied", [False, True])
def test_two_derivatives_match_finite_differences(is_tied):
    covariance = TIED if is_tied else random_covariance(0)
    # At a tie the rows of the projection are not unique, so only the figures have derivatives.
    kept = slice(2 if is_tied else None)
    slope, bend = two_derivatives(covariance)
    behind, here, ahead = (np.asarray(along(step, covariance))[kept] for step in (-4e-5, 0, 4e-5))
    assert np.isfinite([slope, bend]).all()
    np.testing.assert_allclose(slope[kept], (ahead - behind) / 8e-5, atol=1e-6)
    np.testing.assert_allclose(bend[kept], (ahead - 2 * here + behind) / 16e-10, rtol=1e-4, atol=1e-4)


def test_a_finely_gridded_pair_agrees():
    axis = np.linspace(-5, 5, 41)
    table = multivariate_normal(cov=PAIR).pdf(np.stack(np.meshgrid(axis, axis), -1))
    for beta in (1.5, 3):
        found = ibjax.solve(table, beta=beta, tol=1e-5)
        exact = ibjax.gaussian(PAIR, 0, 1, beta=beta)
        np.testing.assert_allclose([found.rate, found.relevance], exact[2:4], atol=1e-3)


@pytest.mark.parametrize(("dtype", "error"), [(np.float64, 1e-10), (np.float32, 2e-4)])
def test_under_jit_and_vmap_a_bad_lane_is_nan_and_the_others_are_as_plain(dtype, error):
    good = random_covariance(3)
    stack = np.array([good, good - 20 * np.eye(7), np.triu(good), good * np.nan], dtype)

    def solve(covariance, lam):
        return ibjax.gaussian(covariance, X, Y, Z, lam=lam)

    found = jax.jit(jax.vmap(solve, (0, None)))(stack, dtype([0.3, 0.9, 1, 2]))
    for traced, plain in zip(found, solve(stack[0], [0.3, 0.9, 1]), strict=True):
        assert traced.dtype == plain.dtype == dtype
        np.testing.assert_allclose(traced[0, :3], plain, rtol=error, atol=error)
    assert np.isnan(found.rate[1:]).all() and np.isnan(found.rate[0, 3])


def test_at_lambda_one_it_keeps_everything_there_is():
    found = ibjax.gaussian(block_diag(PAIR, 1), [0, 2], 1, lam=1)
    assert found.rate == np.inf and found.relevance == found.objective == pytest.approx(-np.log2(0.19) / 2)
    assert found.projection.tolist() == [[np.inf, 0], [0, 0]]
    assert ibjax.gaussian(np.eye(2), 0, 1, lam=1)[2:5] == (0, 0, 0)


@pytest.mark.parametrize("seed", range(10))
def test_units_and_redundant_variables_change_nothing(seed):
    random, covariance = np.random.default_rng(seed), random_covariance(seed)
    extra = np.zeros((4, 7))
    for row, sources in enumerate([X + Z, Y + Z, Z]):
        extra[row, sources] = random.normal(size=len(sources))
    mixing = np.vstack([np.eye(7), extra]) * 10.0 ** random.integers(-9, 9, (11, 1))
    found = ibjax.gaussian(mixing @ covariance @ mixing.T, [*X, 7, 10], [*Y, 8], [*Z, 9], beta=20)
    # The first new input holds some of Z, which the decoder knows anyway.
    np.testing.assert_allclose(found[2:4], figures(covariance, 20), atol=1e-9)
    projection = np.asarray(found.projection) @ mixing[[*X, 7, 10]][:, X]
    np.testing.assert_allclose(found[2:4], figures_of(projection[:3], covariance, X, Y, Z), atol=1e-9)


def test_a_frame_is_read_by_label():
    frame = pd.DataFrame(random_covariance(0), list("abcdefg"), list("abcdefg"))
    found = ibjax.gaussian(frame[::-1], ["e", "a", "c"], ["b", "f"], ["g", "d"], beta=5)
    np.testing.assert_allclose(found[2:4], figures(frame.to_numpy(), 5))


FAINT = np.array([[1, 0, 0], [1, 1e-9, 0], [0, 1, 0.1]])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"covariance": [[1, 0.5], [0.4, 1]]}, r"covariance\[0, 1\].*symmetric"),
        ({"covariance": [[1, 2], [2, 1]]}, "not positive semi-definite"),
        ({"covariance": [[-1e-20, 0], [0, 1]]}, "not positive semi-definite"),
        ({"covariance": [[1, np.nan], [np.nan, 1]]}, "NaN"),
        ({"covariance": np.ones((5, 2))}, "square"),
        ({"covariance": [[1, 3], [3, 9]]}, "singular: y determines"),
        ({"covariance": FAINT @ FAINT.T, "x": [0, 1], "y": 2}, "too near singular"),
        ({"y": [-2]}, "overlap: 0 is in x and in y"),
        ({"x": [0, 0]}, "twice in x"),
        ({"z": [2]}, "z must list indices"),
        ({"x": [True, False]}, "x must list indices"),
        ({"y": []}, "y is empty"),
        ({"lam": 0.5}, "not both"),
        ({"beta": None}, "give lam or beta"),
    ],
)
def test_bad_input_is_named(changes, message):
    with pytest.raises(ValueError, match=message):
        ibjax.gaussian(**{"covariance": PAIR, "x": [0], "y": [1], "beta": 3} | changes)


@pytest.mark.parametrize(
    ("covariance", "x", "y", "z", "pair"),
    [(np.kron([[1, 0.8], [0.8, 1]], np.eye(2)), [0, 1], [2, 3], [], (0, 3)), (TIED, X, Y, Z, (4, 5))],
)
def test_the_projections_gram_matrix_has_derivatives_at_repeated_eigenvalues(covariance, x, y, z, pair):
    direction = np.zeros_like(covariance)
    direction[pair, pair[::-1]] = 1

    def gram(step):
        projection = ibjax.gaussian(covariance + step * direction, x, y, z, beta=5).projection
        return projection.T @ projection

    slope = jax.jacrev(gram)(0.0)
    np.testing.assert_allclose(slope, (gram(1e-5) - gram(-1e-5)) / 2e-5, atol=1e-5)
    assert slope[0, 1] == pytest.approx(24.69, abs=0.005)


@pytest.mark.parametrize("places", [([0, 1], [2], []), ([2], [0, 1], []), ([1], [2], [0])])
def test_float32_under_jit_is_right_or_nan_however_nearly_a_variable_repeats(places):
    solve = jax.jit(lambda covariance: ibjax.gaussian(covariance, *places, beta=5).relevance)
    found = []
    for offset in 10 ** np.arange(-6, 0.1, 0.25):
        factor = np.array([[1, 0, 0], [1, offset, 0], [1, 3, 0.5]])
        found.append(solve(np.float32(factor @ factor.T)))
        truth = ibjax.gaussian(factor @ factor.T, *places, beta=5).relevance if offset > 1e-5 else None
        assert np.isnan(found[-1]) or found[-1] == pytest.approx(float(truth), abs=0.01), offset
    assert np.isfinite(found[-4:]).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_variables_that_repeat_exactly_are_solved_from_samples(dtype):
    for seed in range(20):
        draws = np.random.default_rng(seed).normal(size=(2000, 3))
        x, y = draws[:, :2], draws @ [1, 0.5, 1]
        covariance = np.cov(np.column_stack([x, x[:, 0], x @ [2, -3], y]), rowvar=False)
        found = ibjax.gaussian(covariance.astype(dtype), [0, 1, 2, 3], 4, beta=5).relevance
        assert found == pytest.approx(
            float(ibjax.gaussian(covariance, [0, 1], 4, beta=5).relevance), abs=1e-4
        )
