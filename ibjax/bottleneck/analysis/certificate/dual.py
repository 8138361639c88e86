"""The dual problem: one price a row, chosen so that no cluster gains much.

In nats, with t a distribution over the rows, s = Aᵀt and ψ(s) = s·w(s), the *gain* of a cluster is

    F(t) = ψ(s) + H(t) + t·prices.

The clusters of any encoder average to p(x), so for any prices f/(1−λ) ≤ max F − F(p). The same maximum is
that of log c(s) = log Σₓ exp(prices + A @ w(s)). Nothing here needs to be exact: poor prices only loosen
the bound.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ibjax.bottleneck.analysis.certificate.table import BLOCK, Budget, ReducedTable, entr, floored_log
from ibjax.fixed_point.ascent import ascend

MOST_ROUNDS, ASCENT_STEPS = 40, 20
"""Of column generation, and in each of its rounds. Branch and bound finds the peaks that these miss."""
MOST_STARTS, MOST_KERNEL = 1000, 2 * 10**7
"""The rows from which ascents start, and the clusters times rows that are kept: 160 MB."""


@dataclass(frozen=True)
class Dual:
    """Prices scaled so that F(p) = 0, which makes the greatest gain itself the bound on V/(1−λ)."""

    prices: np.ndarray  # [X]
    gain: float  # the greatest gain found by ascent; the true maximum may be higher
    clusters: np.ndarray  # [U, K], the clusters that set the prices


def exponentiate(logits: np.ndarray, axis: int) -> np.ndarray:
    """Overwrites logits with exp(logits − peak), rounded up to avoid slow denormals. Gives the peak."""
    peak = logits.max(axis=axis, keepdims=True)
    logits -= peak
    np.exp(np.maximum(logits, -200.0, out=logits), out=logits)
    return peak.squeeze(axis)


def ascended(
    table: ReducedTable, beta: float, prices: np.ndarray, starts: Any, n_steps: int, budget: Budget
) -> tuple[Any, Any]:
    """Ascends log c from each of the [n, K] starts. Gives the clusters reached, and gains of theirs."""

    def step(clusters: Any) -> Any:
        members = table.scores(clusters.T, beta) @ table.rows.T + prices
        peak, moved = exponentiate(members, axis=1), table.rows.T @ members.T
        return moved / moved.sum(0), peak + np.log(moved.sum(0))

    n_rows, n_columns = table.rows.shape
    budget.spend(n_steps * len(starts) * (4 * n_rows + 30 * n_columns + n_rows * n_columns / 8))
    blocks: Any = np.array_split(starts, min(len(starts), 1 + len(starts) * max(n_rows, n_columns) // BLOCK))
    found = [ascend(step, block.T, n_steps, lambda now: now.gain > 0)[0] for block in blocks]
    return np.hstack([own.image for own in found]).T, np.hstack([own.value for own in found])


def find_prices(
    table: ReducedTable, beta: float, clusters: np.ndarray, aim: float, accuracy: float, budget: Budget
) -> Dual:
    """Column generation: price the rows for the given [U, K] clusters, add those that gain, and repeat.

    It stops when the greatest gain found is within `accuracy` of what a mixture of the clusters attains, and
    goes on for longer where that leaves it open which side of `aim` the optimum lies on.
    """
    prior = table.mass @ table.rows
    origin = prior @ table.scores(prior, beta)
    room = max(16, MOST_KERNEL // len(table.rows))
    row_starts = table.rows[:: -(-len(table.rows) // min(MOST_STARTS, room))]
    explorers = np.concatenate([row_starts, (row_starts[::4] + prior) / 2, prior[None]])
    clusters = clusters[_spread_out(clusters, beta, accuracy / 100)]
    candidates = []
    for _ in range(MOST_ROUNDS):
        clusters = clusters[:room]
        kernel = table.scores(clusters, beta) @ table.rows.T
        peak = exponentiate(kernel, axis=0)
        weights, factors = _best_mixture(kernel, table.mass, accuracy / 1000, budget)
        cover = weights @ kernel
        attained = table.mass @ (floored_log(cover / weights.sum()) + peak) - origin
        prices = floored_log(factors) - peak
        prices -= origin + entr(table.mass).sum() + table.mass @ prices
        # An interior point gives every cluster some weight. Keep those that matter to some row.
        share = weights * (kernel / cover).max(axis=1)
        clusters = clusters[share > np.minimum(1e-3, 1e3 * (1 - kernel @ factors))]

        peaks, gains = ascended(
            table, beta, prices, np.concatenate([clusters, explorers]), ASCENT_STEPS, budget
        )
        candidates.append(Dual(prices, float(gains.max()), clusters))
        gap = gains.max() - attained
        wanted = accuracy if attained > aim else np.clip((aim - attained) / 4, accuracy / 16, accuracy)
        if gap <= wanted or budget.spent:
            break
        order = np.argsort(-gains)
        peaks = peaks[order[gains[order] > attained + wanted / 2]]
        clusters = np.concatenate([clusters, peaks[_spread_out(peaks, beta, 0.1)]])
    return min(candidates, key=lambda dual: dual.gain)


def _spread_out(clusters: np.ndarray, beta: float, distance: float) -> np.ndarray:
    """Marks the clusters that are not within `distance`, about β·KL, of an earlier marked one."""
    roots = np.sqrt(clusters)
    keep = np.ones(len(clusters), bool)
    for index, root in enumerate(roots):
        if keep[index]:
            keep[index + 1 :] &= 4 * beta * (1 - roots[index + 1 :] @ root) > distance
    return keep


def _best_mixture(
    kernel: np.ndarray, mass: np.ndarray, accuracy: float, budget: Budget
) -> tuple[np.ndarray, np.ndarray]:
    """Weights [U] that maximise mass·log(weights @ kernel), and dual factors [X] with kernel @ factors < 1.

    A primal-dual interior-point method, since nearly equal clusters leave first-order methods crawling.
    """
    n_clusters, n_rows = kernel.shape
    kernel = np.where(kernel > 1e-60, kernel, 0.0)
    weights = np.full(n_clusters, 1 / n_clusters)
    factors = np.full(n_rows, 0.5 / kernel.sum(axis=1).max(initial=1.0))
    slack = 1 - kernel @ factors
    floor = accuracy / (n_clusters + n_rows)
    step = 0.0
    for _ in range(60):
        budget.spend(n_clusters**2 * (n_rows + n_clusters / 2) / 30 + 5 * kernel.size + 1e5)
        cover = weights @ kernel
        barrier = max(floor, weights @ slack / n_clusters * max(0.02, 0.3 * (1 - step)))
        row_residual = mass + barrier - factors * cover
        if budget.spent or np.abs(factors * cover - mass).sum() + weights @ slack < 2 * accuracy:
            break
        scaled = kernel * np.sqrt(factors / cover)
        system = scaled @ scaled.T
        system[np.diag_indices(n_clusters)] = system.diagonal() * (1 + 1e-13) + slack / weights
        pull = barrier / weights - slack + kernel @ (row_residual / cover)
        d_weights = np.linalg.solve(system, pull)
        d_factors = (row_residual - factors * (d_weights @ kernel)) / cover
        d_slack = -kernel @ d_factors
        shrink = -min((d_weights / weights).min(), (d_factors / factors).min(), (d_slack / slack).min())
        step = 0.99 / max(shrink, 0.99)
        weights += step * d_weights
        factors += step * d_factors
        slack += step * d_slack
    return weights, factors
