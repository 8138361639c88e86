"""Blahut-Arimoto under a constraint, for a mixture that takes more clusters than are allowed.

With a limit on clusters the curve is not concave, and no β reaches its dents. So each step picks the β whose
encoder just meets the goal. The step's bounds on rate and relevance hold for any state, so every iterate
meets the goal once one has, and the score never falls.
"""

from typing import Any, NamedTuple

import numpy as np
from jax import Array

from ibjax.bottleneck.drivers.given_rate.clusters import Clusters
from ibjax.bottleneck.drivers.given_rate.goal import Goal
from ibjax.bottleneck.model.rule import DirectRule, Source
from ibjax.numerics import xp
from ibjax.numerics.safe import LN2
from ibjax.runtime import engine
from ibjax.tables import kernel
from ibjax.tables.base import Table

HEAT_CYCLES = 6
FINALISTS = 4
MAX_CYCLES = 500
RANDOM_STARTS = 24
RANDOM_CELLS = 10**5
"""The random starts hold no more than this many encoder entries between them."""
_LOG_BETA_RANGE = (-10.0, 23.0)


class Run(NamedTuple):
    clusters: Clusters
    log_beta: float
    steps: int = 0
    converged: bool = False


class _Bounds(NamedTuple):
    rate: float
    relevance: float


def _row_factors(table: Table, state: Array) -> tuple[Array, Array]:
    """The direct rule's logits [X, U] are the first of these plus β times the second."""
    one = state.dtype.type(1)
    rule = DirectRule(Source.of(table), one, one)
    rows, factors = rule.source.rows, [xp.broadcast_to(part, state.shape) for part in rule.log_factors(state)]
    _, averages = rows.scan(lambda block: (None, tuple(block.average(kernel.flat(part)) for part in factors)))
    return rows.unpad(averages[0]), rows.unpad(averages[1])


class ConstrainedSearch(NamedTuple):
    table: Table
    goal: Goal
    tol: float
    max_steps: int
    row_mass: np.ndarray  # [X], p(x)

    def best(self, starts: list[np.ndarray], width: int, beta: float, seed: int) -> Run:
        """Races the starts, encoders with at most `width` clusters, and some random ones."""
        rng, n_rows = np.random.default_rng(seed), self.table.shape[0]

        def drawn() -> np.ndarray:
            return rng.dirichlet(np.full(width, 0.3), n_rows)

        encoders = [np.pad(start, [(0, 0), (0, width - start.shape[1])]) for start in starts]
        encoders = [0.999 * encoder + 0.001 * drawn() for encoder in encoders]
        encoders += [drawn() for _ in range(min(RANDOM_STARTS, RANDOM_CELLS // (n_rows * width)))]
        log_beta = float(np.clip(np.log(beta), *_LOG_BETA_RANGE))
        runs = [
            self._run(Run(Clusters.of(self.table, encoder), log_beta), HEAT_CYCLES) for encoder in encoders
        ]
        runs.sort(key=self.rank, reverse=True)
        finalists = [self._run(run, MAX_CYCLES) for run in runs[: min(FINALISTS, len(runs) // 3 + 1)]]
        steps = sum(run.steps for run in finalists + runs[len(finalists) :])
        return max(finalists, key=self.rank)._replace(steps=steps)

    def rank(self, run: Run) -> tuple[float, float]:
        return min(self.goal.room(run.clusters), 0), self.goal.score(run.clusters)

    def _run(self, run: Run, cycles: int) -> Run:
        """Squared extrapolation on √q, kept only where it does no worse than two plain steps."""
        reach, calm = 4.0, 0
        for _ in range(max(1, min(cycles, self.max_steps // 4))):
            first = self._step(run.clusters.state, run.log_beta)
            second = self._step(first.clusters.state, first.log_beta)
            root = np.sqrt(run.clusters.state)
            move = np.sqrt(first.clusters.state) - root
            bend = np.sqrt(second.clusters.state) - root - 2 * move
            length = np.clip(np.linalg.norm(move) / (np.linalg.norm(bend) + 1e-150), 1, reach)
            leap = self._step((root + 2 * length * move + length**2 * bend) ** 2, second.log_beta)
            leap = self._step(leap.clusters.state, leap.log_beta)
            moved = max(leap, second, key=self.rank)
            reach = 4 * length if moved is leap else max(1, length / 4)
            change = np.abs(np.subtract(self.rank(moved), self.rank(run))).sum()
            calm = calm + 1 if change < self.tol / 30 else 0
            run = moved._replace(steps=run.steps + 4, converged=calm >= 3)
            if run.converged:
                break
        return run

    def _step(self, state: np.ndarray, log_beta: float) -> Run:
        work = engine.Work(self.table.shape[0] * state.shape[-1])
        share, gain = engine.fetch(_row_factors, self.table, state.astype(self.table.dtype), work=work)
        encoder, log_beta = self._meet(share, gain, log_beta)
        return Run(Clusters.of(self.table, encoder), log_beta)

    def _meet(self, share: np.ndarray, gain: np.ndarray, log_beta: float) -> tuple[Any, float]:
        """The encoder softmax(share + β·gain) that is just inside the goal, by Newton's method on log β."""
        lowest, highest = _LOG_BETA_RANGE
        inside = None
        for _ in range(60):
            beta = np.exp(log_beta)
            logits = share + beta * (gain - gain.max(1, keepdims=True))
            encoder, log_norm = kernel.softmax_with_norm(logits)
            mean = (encoder * gain).sum(1, keepdims=True)
            rate = (encoder * (logits - log_norm[:, None] - share)).sum(1)
            bounds = _Bounds(self.row_mass @ rate / LN2, self.row_mass @ mean[:, 0] / LN2)
            room, window = self.goal.room(bounds), self.goal.window(self.tol, beta) / 100
            inside = (encoder, log_beta) if room >= 0 else inside
            if 0 <= room <= window or highest - lowest < 1e-13:
                break
            excess = self.goal.position(bounds) - self.goal.tightened(window / 2).value
            lowest, highest = (lowest, log_beta) if excess > 0 else (log_beta, highest)
            slope = (
                self.row_mass @ (encoder * (gain - mean) ** 2).sum(1) * beta ** (1 + self.goal.on_rate) / LN2
            )
            newton = log_beta - excess / (slope + 1e-100)
            log_beta = newton if lowest < newton < highest else (lowest + highest) / 2
        return inside or (encoder, log_beta)
