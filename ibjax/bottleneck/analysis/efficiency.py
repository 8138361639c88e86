"""How far encoders lie from the curve."""

import warnings
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any, NamedTuple

import jax
import numpy as np

from ibjax.bottleneck.analysis.answers import read_encoders
from ibjax.bottleneck.analysis.gnid import distance
from ibjax.bottleneck.drivers.given_rate.bracket import Curve, Goal, require_concrete
from ibjax.bottleneck.drivers.options import as_options
from ibjax.bottleneck.model.evaluation import evaluate, joint_and_row_mass
from ibjax.bottleneck.model.problem import Problem, as_problem
from ibjax.bottleneck.model.solution import Solution
from ibjax.labelled.notebook import html_tables
from ibjax.numerics.safe import epsilon
from ibjax.runtime.points import stacked

SAME_PROBLEM = 1e-4
"""A curve's figures are the problem's own to within this many bits."""
COARSE = 0.01
"""A grid that may overstate an inefficiency by this many bits is warned of."""
_COLUMNS = ("rate", "relevance", "excess_rate", "lost_relevance", "beta", "lam", "inefficiency", "gnid")


@dataclass(frozen=True)
class Efficiency:
    """An encoder's place under the curve, in bits. A distance is negative if it beats the curve given.

    The figures are floats for one encoder. For a mapping of encoders they are arrays, in its order.
    """

    rate: Any
    relevance: Any
    excess_rate: Any
    """The distance along the rate axis: the rate less the least that keeps the same relevance."""
    lost_relevance: Any
    """The distance along the relevance axis: the most relevance at the same rate, less the encoder's."""
    beta: Any
    """Where the encoder's rate − β·relevance is nearest to the optimum's, which is `excess_rate` less."""
    lam: Any
    inefficiency: Any
    """`excess_rate` / `beta`: the ε of Zaslavsky, Kemp, Regier and Tishby (2018)."""
    gnid: Any
    """How unlike the encoder is to that of `optimum`; see `ibjax.gnid`."""
    names: tuple[Hashable, ...] | None
    """The mapping's keys; None for one encoder."""
    _optima: tuple[Solution, ...] = field(repr=False)

    @cached_property
    def optimum(self) -> Solution:
        """The solution at `beta`. Its `converged` and `gap` say how far the curve can be trusted there."""
        # Thousands of encoders share a few solutions, so these are copied only on request.
        return self._optima[0] if self.names is None else _stacked(self._optima)

    def to_frame(self) -> Any:
        """A pandas data frame of the figures, indexed by name. `converged` is that of `optimum`."""
        import pandas as pd

        columns = {name: np.atleast_1d(getattr(self, name)) for name in _COLUMNS}
        converged = [bool(optimum.converged) for optimum in self._optima]
        return pd.DataFrame(columns | {"converged": converged}, self.names and pd.Index(self.names))

    def _repr_html_(self) -> str:
        return html_tables("Efficiency, in bits", self.to_frame())


def efficiency(
    problem: Any,
    encoder: Any,
    *,
    curve: Solution | None = None,
    n_clusters: int | None = None,
    key: Any = None,
    tol: float | None = None,
    max_steps: int | None = None,
    compiled: bool | None = None,
) -> Efficiency:
    """The distance of encoders from the rate-relevance curve, and the β that fits each best.

    It runs on the host, so it cannot be traced.

    Args:
        problem: a `Problem`, or a table [X, Y] or [X, Y, Z].
        encoder: P(u|x) as [X, U], for any U, or a mapping of names to such encoders. An array of integers or
            a data frame may hold counts, and a frame's rows are matched to the problem's by label. A row with
            no answers is named in a warning and given the words' overall shares.
        curve: a sweep of the same problem. Then β is one of the sweep's, and the distances are to its
            supporting lines; but where the best β is an end of the sweep, the rest of the curve is solved.
            Without it, up to about twenty solves place each encoder, with the remaining options of `solve`.

    >>> found = efficiency([[45, 5], [5, 45]], [[1, 0], [0.5, 0.5]])
    >>> round(found.excess_rate, 5), round(found.lost_relevance, 5), round(found.beta, 4)
    (0.03579, 0.02151, 1.6556)
    >>> found = efficiency([[45, 5], [5, 45]], {"even": [[9, 1], [1, 9]], "odd": [[8, 0, 0], [4, 3, 1]]})
    >>> found.to_frame()["gnid"].round(3).to_dict()
    {'even': 0.0, 'odd': 0.037}
    """
    problem = as_problem(problem)
    names = tuple(encoder) if isinstance(encoder, Mapping) else None
    if names == ():
        raise ValueError("encoder is an empty mapping: give at least one name and its encoder")
    given = {"encoder": encoder} if names is None else {f"encoder[{name!r}]": encoder[name] for name in names}
    require_concrete("efficiency", problem, given, curve, key, tol, max_steps)
    _, p_x = joint_and_row_mass(problem.table, np.ones((problem.shape[0], 1)))
    encoders = read_encoders(given, p_x, problem.labels.x, problem.dtype)
    figures = (evaluate(problem, own) for own in encoders)
    rates, relevances, risks = np.array([(own.rate, own.relevance, own.risk) for own in figures], float).T

    precision, swept = epsilon(problem.dtype), None
    if curve is not None:
        if any(option is not None for option in (n_clusters, key, tol, max_steps, compiled)):
            raise ValueError("give curve or the options of solve, not both")
        swept = _Lines.of_sweep(curve, problem, relevances[0] + risks[0])
        precision = max(precision, epsilon(curve.rate.dtype))
        # The rest of the curve keeps to the sweep's limit on clusters, if it had one.
        if (width := curve.cluster_mass.shape[-1]) < as_options(problem).n_clusters:
            n_clusters = width
    options = as_options(problem, n_clusters, key=key, tol=tol, max_steps=max_steps)
    solved = cache(lambda: Curve(problem, options, compiled))
    places = [_Place(*own, precision) for own in zip(rates.tolist(), relevances.tolist(), strict=True)]

    def lines_for(place: _Place, on_rate: bool) -> _Lines:
        if swept is not None and not place.is_off(swept, on_rate):
            return swept
        solved().pin(Goal(on_rate, place.rate if on_rate else place.relevance))
        return _Lines.of_points(solved())

    @cache
    def words_of(optimum: Solution) -> np.ndarray:
        return _words_in_use(optimum, problem)

    rows, optima, excesses = [], [], []
    for place, own in zip(places, encoders, strict=True):
        lines = lines_for(place, on_rate=False)
        best, excess_rate = place.nearest(lines, on_rate=False)
        _, lost_relevance = place.nearest(lines_for(place, on_rate=True), on_rate=True)
        optimum, beta = lines.solution(best), float(lines.beta[best])
        behind = float(lines.relevance[best]) - place.relevance
        inefficiency = max(behind, 0.0) if beta == np.inf else excess_rate / max(beta, 1)
        unlike = float(distance(p_x.astype(problem.dtype), own, words_of(optimum)))
        rows.append((*place[:2], excess_rate, lost_relevance, beta, float(optimum.lam), inefficiency, unlike))
        optima.append(optimum)
        excesses.append(
            (excess_rate - place.excess_over_chords(lines)) / max(beta, 1) if lines is swept else 0
        )
    if max(excesses) > COARSE:
        warnings.warn(
            f"curve has too few points near beta = {float(optima[np.argmax(excesses)].beta):.4g}: the "
            f"inefficiency of {list(given)[np.argmax(excesses)]} may be {max(excesses):.2g} bits too high. "
            "Give a finer curve, or none",
            stacklevel=2,
        )
    columns: Any = rows[0] if names is None else np.array(rows).T
    return Efficiency(**dict(zip(_COLUMNS, columns, strict=True)), names=names, _optima=tuple(optima))


class _Lines(NamedTuple):
    """Points of the curve by rising β. Each has a supporting line."""

    beta: np.ndarray
    rate: np.ndarray
    relevance: np.ndarray
    solution: Callable[[int], Solution]

    @classmethod
    def of_points(cls, solved: Curve) -> "_Lines":
        points = sorted(solved.points, key=lambda point: point.beta)
        beta, rate, relevance = np.array([point[:3] for point in points]).T
        return cls(beta, rate, relevance, lambda at: points[at].solution)

    @classmethod
    def of_sweep(cls, curve: Any, problem: Problem, label_entropy: float) -> "_Lines":
        if not isinstance(curve, Solution) or np.ndim(curve.lam) != 1:
            raise ValueError("curve must be one result of sweep")
        if np.any(np.asarray(curve.alpha) < 1):
            raise ValueError("curve must have alpha = 1")
        figures = np.array([curve.beta, curve.rate, curve.relevance], float)
        if np.isnan(figures).any():
            raise ValueError(f"point {np.isnan(figures).any(0).argmax()} of curve failed; see its status")
        if curve._n_rows != problem.shape[0]:
            raise ValueError(f"curve is of another problem: it has {curve._n_rows} x, not {problem.shape[0]}")
        own = figures[2] + np.asarray(curve.risk)
        if np.abs(own - label_entropy).max() > SAME_PROBLEM:
            raise ValueError(
                f"curve is of another problem: its H(Y|Z) is {own[0]:.6g}, not {label_entropy:.6g}"
            )
        order = np.argsort(figures[0], kind="stable")
        beta, rate, relevance = figures[:, order]
        return cls(beta, rate, relevance, cache(lambda at: curve[int(order[at])]))


class _Place(NamedTuple):
    """An encoder's figures. It is compared with the curve at its own rate, or else at its own relevance."""

    rate: float
    relevance: float
    precision: float

    @property
    def rounding(self) -> float:
        return 16 * self.precision * (1 + self.rate)

    def nearest(self, lines: _Lines, on_rate: bool) -> tuple[int, float]:
        """The nearest line, and its distance. Of several that fit equally well, that of the least β."""
        behind = lines.relevance - self.relevance
        with np.errstate(divide="ignore", invalid="ignore"):
            if on_rate:
                distances = behind + (self.rate - lines.rate) / lines.beta
            else:
                # At a large β the product would be all rounding.
                slant = np.where(np.abs(behind) <= self.rounding, 0, lines.beta * behind)
                distances = self.rate - lines.rate + slant
        # The curve's end bounds the rate only of an encoder that keeps all its relevance.
        distances = np.where(np.isfinite(distances), distances, np.inf)
        best = int(np.argmax(distances <= distances.min() + self.rounding))
        least = float(distances.min() if on_rate else distances[best])
        return best, 0.0 if -(self.precision**0.5) < least <= 0 else least

    def is_off(self, lines: _Lines, on_rate: bool) -> bool:
        """Whether the nearest line is at an end of a curve that goes on, and does not touch it here."""
        best, _ = self.nearest(lines, on_rate)
        past = self.rate - lines.rate if on_rate else self.relevance - lines.relevance
        is_first = lines.beta[best] == lines.beta[0] or past.max() < 0
        is_last = lines.beta[best] == lines.beta[-1] or past.min() > 0
        goes_on = (is_first and lines.beta[0] > 1) or (is_last and lines.beta[-1] < np.inf)
        return bool(goes_on and abs(past[best]) > self.rounding)

    def excess_over_chords(self, lines: _Lines) -> float:
        """A lower bound on the excess rate: mixing two solutions keeps this relevance."""
        return self.rate - float(
            np.interp(self.relevance, np.maximum.accumulate(lines.relevance), lines.rate)
        )


def _words_in_use(optimum: Solution, problem: Problem) -> np.ndarray:
    """The encoder without its empty clusters. Its relevance shows whether its rows are the problem's."""
    encoder = np.asarray(optimum.encoder, problem.dtype)
    encoder = encoder[:, encoder.any(0)]
    if abs((own := float(evaluate(problem, encoder).relevance)) - float(optimum.relevance)) > SAME_PROBLEM:
        raise ValueError(
            f"curve is of another problem, or its rows in another order: at beta = {optimum.beta:.6g} its "
            f"encoder keeps {own:.6g} bits of this one, not {optimum.relevance:.6g}"
        )
    return encoder


def _stacked(solutions: Sequence[Solution]) -> Solution:
    """As one sweep. Those of a given curve and of its extension may differ in width, labels and history."""
    width = max(len(solution.cluster_mass) for solution in solutions)

    def alike(solution: Any) -> Solution:
        solution = jax.device_get(replace(solution._holding(solution.encoder), history=None))
        extra = (0, width - len(solution.cluster_mass))
        rest = [(0, 0)] * (solution.decoder.ndim - 1)
        return replace(
            solution,
            _encoder=np.pad(solution.encoder, [(0, 0), extra]),
            cluster_mass=np.pad(solution.cluster_mass, extra),
            _decoder=np.pad(solution.decoder, [extra, *rest], "edge"),
            labels=solutions[0].labels,
        )

    return stacked(list(map(cache(alike), solutions)))
