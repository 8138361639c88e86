"""The result of `estimate`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ibjax.labelled.notebook import html_tables

FIGURES = ("rate", "relevance", "low", "high", "fitted", "held_out", "chance")


@dataclass(frozen=True, eq=False)
class Estimate:
    """A source's curve as its samples show it, in bits. Each figure is a NumPy array shaped as `rate`."""

    rate: np.ndarray
    relevance: np.ndarray
    """The source's true curve at `rate`, corrected for sampling."""
    low: np.ndarray
    high: np.ndarray
    fitted: np.ndarray
    """The curve of the samples' own table, which is too high."""
    held_out: np.ndarray
    """What the fitted encoder and decoder keep on samples that they have not seen. It can be negative."""
    chance: np.ndarray
    """The fitted curve once x is shuffled within each z."""
    level: float
    """That of the interval from `low` to `high`."""

    def to_frame(self) -> Any:
        """A pandas data frame with a row for each rate."""
        import pandas as pd

        return pd.DataFrame({name: np.ravel(getattr(self, name)) for name in FIGURES})

    def _repr_html_(self) -> str:
        return html_tables(f"Estimate, in bits, with a {100 * self.level:g}% interval", self.to_frame())
