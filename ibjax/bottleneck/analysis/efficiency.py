"""How far an encoder lies from the curve."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ibjax.bottleneck.drivers.given_rate.bracket import Curve, require_concrete
from ibjax.bottleneck.drivers.given_rate.goal import Goal
from ibjax.bottleneck.drivers.options import as_options
from ibjax.bottleneck.model.evaluation import evaluate
from ibjax.bottleneck.model.problem import as_problem
from ibjax.bottleneck.model.solution import Solution
from ibjax.numerics.safe import epsilon


@dataclass(frozen=True)
class Efficiency:
    """An encoder's place under the curve, in bits. A distance is negative if it beats the curve given."""

    rate: float
    relevance: float
    excess_rate: float
    """The distance along the rate axis: the rate less the least that keeps the same relevance."""
    lost_relevance: float
    """The distance along the relevance axis: the most relevance at the same rate, less the encoder's."""
    beta: float
    """Where the encoder's rate − β·relevance is nearest to the optimum's, which is `excess_rate` less."""
    lam: float
    inefficiency: float
    """`excess_rate` / `beta`: the ε of Zaslavsky, Kemp, Regier and Tishby (2018)."""
    optimum: Solution
    """The solution at `beta`. Its `converged` and `gap` say how far the curve can be trusted there."""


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
    """The distance of an encoder from the rate-relevance curve, and the β that fits it best.

    It runs on the host, so it cannot be traced.

    Args:
        problem: a `Problem`, or a table [X, Y] or [X, Y, Z].
        encoder: P(u|x) as [X, U], for any U.
        curve: a sweep of the same problem, to share among many encoders. Nothing is then solved: β is one of
            the sweep's, and the distances are to its supporting lines, which a coarse grid makes too long.
            Without it, about twenty solves find the distances, with the remaining options as in `solve`.

    >>> found = efficiency([[45, 5], [5, 45]], [[1, 0], [0.5, 0.5]])
    >>> round(found.excess_rate, 5), round(found.lost_relevance, 5), round(found.beta, 4)
    (0.03579, 0.02151, 1.6556)
    """
    problem = as_problem(problem)
    require_concrete("efficiency", problem, encoder, curve, key, tol, max_steps)
    figures = evaluate(problem, encoder)
    rate, relevance = float(figures.rate), float(figures.relevance)
    if curve is None:
        solved = Curve(
            problem, as_options(problem, n_clusters, None, None, key, tol, max_steps, None), compiled
        )
        solved.pin(Goal(False, relevance))
        solved.pin(Goal(True, rate))
        # Of several β that fit equally well, the least is reported.
        points = sorted(solved.points, key=lambda point: point.beta)
        betas, rates, relevances = np.array([point[:3] for point in points]).T
        solutions: Any = [point.solution for point in points]
    elif any(option is not None for option in (n_clusters, key, tol, max_steps, compiled)):
        raise ValueError("give curve or the options of solve, not both: with a curve nothing is solved")
    else:
        betas, rates, relevances = _figures_of(curve, relevance + float(figures.risk))
        solutions = curve

    precision = max(epsilon(problem.dtype), epsilon((figures if curve is None else curve).rate.dtype))
    rounding = 16 * precision * (1 + rate)
    behind = relevances - relevance
    with np.errstate(divide="ignore", invalid="ignore"):
        # At a large β the product would be all rounding.
        excess = rate - rates + np.where(np.abs(behind) <= rounding, 0, betas * behind)
        lost = behind + (rate - rates) / betas
    # The curve's end bounds the rate only of an encoder that keeps all its relevance.
    excess = np.where(np.isinf(excess), np.inf, excess)
    best = int(np.argmax(excess <= excess.min() + rounding))
    excess_rate, lost_relevance = (
        0.0 if -(precision**0.5) < least <= 0 else float(least) for least in (excess[best], np.nanmin(lost))
    )
    optimum = solutions[best]
    beta = float(betas[best])
    inefficiency = max(float(behind[best]), 0) if beta == np.inf else excess_rate / max(beta, 1)
    return Efficiency(
        rate, relevance, excess_rate, lost_relevance, beta, float(optimum.lam), inefficiency, optimum
    )


def _figures_of(curve: Any, label_entropy: float) -> np.ndarray:
    if not isinstance(curve, Solution) or np.ndim(curve.lam) != 1:
        raise ValueError("curve must be one result of sweep")
    if np.any(np.asarray(curve.alpha) < 1):
        raise ValueError("curve must have alpha = 1")
    figures = np.array([curve.beta, curve.rate, curve.relevance], float)
    if np.isnan(figures).any():
        raise ValueError(f"point {np.isnan(figures).any(0).argmax()} of curve failed; see its status")
    own = figures[2] + np.asarray(curve.risk)
    if np.abs(own - label_entropy).max() > 1e-4:
        raise ValueError(f"curve is of another problem: its H(Y|Z) is {own[0]:.6g}, not {label_entropy:.6g}")
    return figures
