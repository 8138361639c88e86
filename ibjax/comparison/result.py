"""The record of a comparison."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ibjax.labelled.notebook import html_tables


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """What `compare` measured, in NumPy arrays over M solvers, L values of λ, S starts and T steps."""

    solvers: tuple[str, ...]
    lam: np.ndarray
    best: np.ndarray
    """[L]: the best known objective, in bits."""
    target: float
    """The distance from `best` that counts as arriving."""
    objective: np.ndarray
    """[M, L, S, T]: after each step. A run that has ended repeats its last value; an overflow is −inf."""
    seconds: np.ndarray
    """[M, L, S, T]: the wall time up to each step, without compiling or tuning."""
    steps: np.ndarray
    """[M, L, S]: the steps taken."""
    converged: np.ndarray
    """[M, L, S]."""
    learning_rate: np.ndarray
    """[M, L]: the tuned rate; NaN for a solver that has none."""
    compile_seconds: np.ndarray
    """[M]: the time of each solver's first call."""

    @property
    def distance(self) -> np.ndarray:
        """[M, L, S, T]: how far `objective` is below `best`, in bits."""
        return np.maximum(self.best[:, None, None] - self.objective, 0)

    def to_frame(self) -> Any:
        """A pandas data frame with a row for each λ and solver.

        `distance`, `steps` and `seconds` are the medians over the starts at the end of a run, and
        `least_distance` is the best start's. `arrived` counts the starts that came within `target`.
        `steps_to_target` and `seconds_to_target` are medians too, and infinite unless most starts arrived.
        """
        import pandas as pd

        distance = self.distance
        within = distance <= self.target
        arrived, first = within.any(-1), within.argmax(-1)
        waited = np.take_along_axis(self.seconds, first[..., None], -1)[..., 0]
        columns = {
            "lam": self.lam[None, :],
            "solver": np.array(self.solvers, object)[:, None],
            "learning_rate": self.learning_rate,
            "distance": np.median(distance[..., -1], -1),
            "least_distance": distance[..., -1].min(-1),
            "arrived": arrived.sum(-1),
            "steps_to_target": np.median(np.where(arrived, first + 1, np.inf), -1),
            "seconds_to_target": np.median(np.where(arrived, waited, np.inf), -1),
            "converged": self.converged.sum(-1),
            "steps": np.median(self.steps, -1),
            "seconds": np.median(self.seconds[..., -1], -1),
        }
        shape = self.learning_rate.shape
        return pd.DataFrame({name: np.broadcast_to(part, shape).T.ravel() for name, part in columns.items()})

    def _repr_html_(self) -> str:
        return html_tables(repr(self), self.to_frame())

    def __repr__(self) -> str:
        _, n_points, n_starts, n_steps = self.objective.shape
        return f"Comparison({', '.join(self.solvers)}; lam={n_points}, starts={n_starts}, steps={n_steps})"
