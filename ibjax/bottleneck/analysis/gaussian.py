"""The exact bottleneck of jointly Gaussian variables, with side information.

A direction is a column of weights on the variables, which are scaled to unit variance first.
"""

import numbers
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ibjax.bottleneck.model.tradeoff import Tradeoff, as_tradeoff
from ibjax.labelled.notebook import html_tables
from ibjax.numerics import flow, xp
from ibjax.numerics.checks import as_numbers, float_dtype, is_traced, require
from ibjax.numerics.safe import LN2, epsilon
from ibjax.runtime import engine

ROUNDING = 4
"""Times the precision and the norm of the correlations: the variance that counts as none."""
MOST_ERROR = 0.01
"""In bits. A result that rounding the covariance could move further is refused, or NaN."""

Indices = tuple[int, ...]
_eigh = xp.either(np.linalg.eigh, jnp.linalg.eigh)
_cholesky = xp.either(np.linalg.cholesky, jnp.linalg.cholesky)
_log_determinant = xp.either(lambda m: np.linalg.slogdet(m)[1], lambda m: jnp.linalg.slogdet(m)[1])


class GaussianSolution(NamedTuple):
    """What `gaussian` returns, in bits. With L trade-offs every field gains a leading axis [L]."""

    lam: Array
    beta: Array
    rate: Array
    """I(X;U|Z); +inf at λ = 1, unless X says nothing of Y."""
    relevance: Array
    """I(Y;U|Z)."""
    objective: Array
    """λ·relevance − (1 − λ)·rate."""
    projection: Array
    """A, [len(x), len(x)], where U = A·X + standard noise. A direction not in use has a zero row."""
    critical_beta: Array
    """[len(x)], rising: the β above which each row of `projection` is in use; +inf if it never is."""

    def to_frame(self) -> Any:
        """A pandas data frame with a row for each trade-off. `n_active` counts the directions in use."""
        import pandas as pd

        names = ("lam", "beta", "rate", "relevance", "objective")
        frame = pd.DataFrame({name: np.ravel(np.asarray(getattr(self, name))) for name in names})
        return frame.assign(n_active=np.ravel((np.asarray(self.projection) != 0).any(-1).sum(-1)))

    def _repr_html_(self) -> str:
        return html_tables("Gaussian bottleneck, in bits", self.to_frame())


def gaussian(
    covariance: Any, x: Any, y: Any, z: Any = None, *, lam: Any = None, beta: Any = None
) -> GaussianSolution:
    """The best encoder of jointly Gaussian variables, in closed form. Works under `jit`, `vmap` and `grad`.

    Bad traced input gives NaN, as does a covariance too near singular for its dtype.

    Args:
        covariance: [n, n], symmetric and positive semi-definite, in any units.
        x, y, z: the indices of each variable, which may not overlap. A data frame's may be column names.
        lam, beta: one trade-off, or [L] of them; give one of the two.

    >>> found = gaussian([[1, 0.9], [0.9, 1]], [0], [1], beta=5)
    >>> round(float(found.rate), 4), round(float(found.relevance), 4), round(float(found.critical_beta[0]), 4)
    (2.046, 1.037, 1.2346)
    """
    matrix = _as_covariance(covariance)
    names = list(getattr(covariance, "columns", ()))
    given = {"x": x, "y": y, "z": () if z is None else z}
    places = {name: _as_indices(name, value, len(matrix), names) for name, value in given.items()}
    owners = sorted((index, name) for name in places for index in places[name])
    for (index, first), (other, second) in pairwise(owners):
        if index == other:
            where = f"twice in {first}" if first == second else f"in {first} and in {second}"
            raise ValueError(f"the indices overlap: {index} is {where}")
    where = beta if lam is None else lam
    rank = 0 if where is None else as_numbers("beta" if lam is None else "lam", where, 0, 1).ndim
    tradeoff = as_tradeoff(lam, beta, float_dtype(matrix) if is_traced(where) else matrix.dtype, rank)
    work = engine.Work(tradeoff.lam.size * len(places["x"]) ** 2, can_repay=False)
    found, is_resolved, is_bounded = engine.run(
        _solve, matrix, tradeoff, work=work, precision=epsilon(matrix.dtype), **places
    )
    if not is_traced(found) and not is_resolved:
        raise ValueError(
            "covariance is too near singular for its precision: rounding hides the variance of a combination "
            "of variables that still matters. Use float64, or drop a nearly repeated variable"
        )
    if not is_traced(found) and not is_bounded:
        raise ValueError(
            f"covariance is singular: {'y and z determine' if places['z'] else 'y determines'} a combination "
            "of x to within rounding, so rate and relevance are infinite for β > 1. Add noise to y"
        )
    return found


def _as_covariance(covariance: Any) -> Any:
    matrix = as_numbers("covariance", covariance, 2)
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError(
            f"covariance must be square, but its shape is {matrix.shape}; for samples [n, variables], "
            "give np.cov(samples, rowvar=False)"
        )
    if hasattr(covariance, "columns") and set(covariance.index) == set(covariance.columns):
        matrix = matrix[covariance.index.get_indexer_for(covariance.columns)]
    # NumPy keeps the digits of a float64 matrix even with x64 off.
    is_wide = not is_traced(matrix) and (matrix.dtype.kind in "iub" or matrix.dtype.itemsize > 4)
    matrix = matrix.astype(float if is_wide else float_dtype(matrix))
    matrix = require("covariance", matrix, xp.isfinite(matrix), "it must be finite")
    correlation, _ = _standardised(xp.stop_gradient(matrix))
    slack = epsilon(matrix.dtype) ** 0.5
    is_symmetric = abs(correlation - correlation.T) <= slack
    matrix = require("covariance", matrix, is_symmetric, "it must be symmetric, but the mirror cell differs")
    least = xp.eigvalsh(correlation)[0]
    if is_traced(least):
        return require("covariance", matrix, least >= -slack, "")
    if least < -slack:
        raise ValueError(
            f"covariance is not positive semi-definite: scaled to unit variances, it has the eigenvalue "
            f"{least:.3g}"
        )
    return matrix


def _as_indices(name: str, given: Any, size: int, names: list) -> Indices:
    if is_traced(given):
        raise ValueError(f"{name} fixes a shape, so it cannot be traced; make it a static argument")

    def place(item: Any) -> int:
        if isinstance(item, str) and names.count(item) == 1:
            return names.index(item)
        if isinstance(item, bool) or not isinstance(item, numbers.Integral) or not -size <= int(item) < size:
            named = ", or names of its columns" if names else ""
            raise ValueError(f"{name} must list indices into the {size} variables{named}, not {item!r}")
        return int(item) % size

    items = np.atleast_1d(np.asarray(given, object)).tolist()
    if not items and name != "z":
        raise ValueError(f"{name} is empty: it needs at least one index")
    return tuple(map(place, items))


def _standardised(covariance: Array) -> tuple[Array, Array]:
    """The correlations, and the scale of each variable."""
    variance = abs(xp.stop_gradient(covariance).diagonal())
    scale = xp.sqrt(xp.where(variance > 0, variance, 1))
    return covariance / scale[:, None] / scale[None, :], scale


def _between(left: Array, matrix: Array, right: Array) -> Array:
    return xp.matmul(left.T, xp.matmul(matrix, right))


def _whitened(correlation: Array, directions: Array, rounding: Array) -> tuple[Array, Array]:
    """Uncorrelated directions of unit variance with the same span; a zero column for each that has none.

    Also returns whether those left out are constant, and not merely too faint to measure.
    """
    # The eigenvectors only choose a basis, so they need no derivatives, which ties would make infinite.
    variance, basis = _eigh(xp.stop_gradient(_between(directions, correlation, directions)))
    directions = xp.matmul(directions, basis)
    noise = rounding * xp.sum(xp.stop_gradient(directions) ** 2, 0)
    varies = variance > noise
    faint, directions = directions, directions * (varies / xp.sqrt(xp.where(varies, variance, 1)))[None, :]
    factor = _cholesky(_on(varies, _between(directions, correlation, directions)))
    white = xp.solve(factor, directions.T).T
    # A constant covaries with nothing, once the part of each variable that the others explain is taken out.
    rest = xp.eye(len(correlation), correlation) - xp.matmul(white, xp.matmul(white.T, correlation))
    leak = abs(_between(rest, correlation, faint)) / xp.sqrt(xp.sum(rest**2, 0) + 1)[:, None]
    # Sums of many samples are rounded more than once. Only float64 has digits to spare for that.
    slack = xp.where(rounding < 1e-10, 64, 1 / ROUNDING) * noise
    return white, (varies | (xp.max(leak, 0) <= slack)).all()


def _on(kept: Array, matrix: Array) -> Array:
    """The identity, with the matrix's entries in the rows and columns that are kept."""
    return xp.where(kept[:, None] & kept[None, :], matrix, xp.eye(len(kept), matrix))


@jax.custom_jvp
def _traced_eigenvectors(matrix: Array) -> Array:
    return jnp.linalg.eigh(matrix)[1]


@_traced_eigenvectors.defjvp
def _turning(primals: Any, tangents: Any) -> tuple[Array, Array]:
    """Vectors whose eigenvalues tie do not turn into each other: any basis of their span serves."""
    vectors = _traced_eigenvectors(*primals)
    values = _between(vectors, primals[0], vectors).diagonal()
    gaps = values[None, :] - values[:, None]
    tied = abs(gaps) <= epsilon(values.dtype) ** 0.6 * abs(values).max()
    turn = _between(vectors, tangents[0], vectors) * jnp.where(tied, 0, 1 / jnp.where(tied, 1, gaps))
    return vectors, xp.matmul(vectors, turn)


_eigenvectors = xp.either(lambda matrix: np.linalg.eigh(matrix)[1], _traced_eigenvectors)


class _Canonical(NamedTuple):
    """The directions of X that have unit variance given Z, by how much of it Y explains."""

    rows: Array
    """[len(x), len(x)], on X in its own units."""
    explained: Array
    """The covariance that Y explains. It is diagonal, but its derivatives need not be."""
    is_relevant: Array
    is_determined: Array
    is_resolved: Array


def _canonical(covariance: Array, precision: float, x: Indices, y: Indices, z: Indices) -> _Canonical:
    used = np.array(x + y + z)
    correlation, scale = _standardised((covariance + covariance.T)[used][:, used] / 2)
    norm = xp.max(xp.sum(abs(xp.stop_gradient(correlation)), 0))
    rounding = ROUNDING * max(precision, epsilon(covariance.dtype)) * norm
    own, is_resolved = xp.eye(len(used), correlation), xp.TRUE
    if z:
        side, is_resolved = _whitened(correlation, own[:, -len(z) :], rounding)
        own = own - xp.matmul(side, _between(side, correlation, own))
    inputs, has_inputs = _whitened(correlation, own[:, : len(x)], rounding)
    labels, has_labels = _whitened(correlation, own[:, len(x) : len(x + y)], rounding)
    cross = _between(labels, correlation, inputs)
    vectors = _eigenvectors(-xp.matmul(cross.T, cross))
    inputs, cross = xp.matmul(inputs, vectors), xp.matmul(cross, vectors)
    explained = xp.matmul(cross.T, cross)
    share, unexplained = explained.diagonal(), inputs - xp.matmul(labels, cross)
    rows, is_determined = inputs[: len(x)].T, 1 - share <= rounding * xp.sum(unexplained**2, 0)
    # To first order, rounding moves a share by about this, and the relevance by that over 1 − share.
    error = precision * xp.sum(share[None, :] * inputs**2 + xp.matmul(labels, cross) ** 2, 0)
    is_precise = (error <= 2 * LN2 * MOST_ERROR * xp.where(is_determined, MOST_ERROR, 1 - share)).all()
    # Each library picks its own signs. The ramp breaks ties between entries of equal size.
    largest = xp.argmax(abs(rows) * np.linspace(1.001, 1, len(x), dtype=rows.dtype)[None, :], 1)
    sign = xp.where(rows[np.arange(len(x)), largest] < 0, -1, 1).astype(rows.dtype)
    return _Canonical(
        rows * sign[:, None] / scale[None, : len(x)],
        explained,
        share > rounding * xp.max(share) + rounding**2 * xp.sum(inputs**2, 0) * xp.sum(labels**2),
        is_determined,
        is_resolved & has_inputs & has_labels & is_precise,
    )


def _at(found: _Canonical, tradeoff: Tradeoff) -> GaussianSolution:
    share, is_hard = found.explained.diagonal(), tradeoff.beta == np.inf
    critical = xp.where(found.is_relevant, 1 / xp.where(found.is_relevant, xp.minimum(share, 1), 1), np.inf)
    in_use = tradeoff.beta > xp.where(found.is_determined, 1, critical)
    count, is_infinite = xp.count(in_use).astype(share.dtype), xp.any(in_use & found.is_determined)
    beta = xp.where(is_hard | (count == 0), 2, tradeoff.beta)
    # As determinants, the sums over directions have the right derivatives at repeated eigenvalues too.
    left = _log_determinant(_on(in_use, xp.eye(len(share), share) - found.explained))
    rate = (count * xp.log(beta - 1) + _log_determinant(_on(in_use, found.explained)) - left) / (2 * LN2)
    relevance = (xp.where(is_hard, 0, count * xp.log1p(-1 / beta)) - left) / (2 * LN2)
    rate, relevance = (xp.where(is_infinite, np.inf, xp.at_least(part, 0)) for part in (rate, relevance))
    is_soft = in_use & ~is_hard & ~found.is_determined
    # At repeated eigenvalues the rows mix as the covariance moves, so the gain is the root of a matrix.
    eye = xp.eye(len(share), share)
    explained = found.explained - xp.stop_gradient(found.explained) * (1 - eye)
    gain = _cholesky(xp.solve(_on(is_soft, eye - explained), _on(is_soft, beta * explained - eye)))
    endless = xp.where(found.rows > 0, np.inf, xp.where(found.rows < 0, -np.inf, found.rows))
    rows = xp.where(is_soft[:, None], xp.matmul(gain.T, found.rows), endless)
    return GaussianSolution(
        tradeoff.lam,
        tradeoff.beta,
        xp.where(is_hard & (count > 0), np.inf, rate),
        relevance,
        xp.where(is_infinite, np.inf, tradeoff.lam * relevance - tradeoff.cost * rate),
        xp.where(in_use[:, None], rows, 0),
        critical,
    )


def _solve(
    covariance: Array, tradeoff: Tradeoff, precision: float, x: Indices, y: Indices, z: Indices
) -> tuple[GaussianSolution, Array, Array]:
    """Also returns whether rounding hides no direction, and whether the objective is finite."""
    found = _canonical(covariance, precision, x, y, z)
    is_valid = found.is_resolved & xp.isfinite(covariance).all()

    def solve_at(tradeoff: Tradeoff) -> GaussianSolution:
        spoiler = xp.where(is_valid & tradeoff.is_valid, 1, np.nan)
        lam, beta, *figures = _at(found, tradeoff)
        return GaussianSolution(lam, beta, *(figure * spoiler for figure in figures))

    solution = flow.each(solve_at, tradeoff) if tradeoff.lam.ndim else solve_at(tradeoff)
    return solution, found.is_resolved, xp.isfinite(solution.objective).all()
