import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import entr


class BinaryCurve:
    """The closed form for a fair bit that is flipped one time in ten."""

    table = np.array([[45.0, 5], [5, 45]])

    @staticmethod
    def point(flip):
        noisy = 0.1 + 0.8 * flip
        rate, relevance = (1 - (entr(p) + entr(1 - p)) / np.log(2) for p in (flip, noisy))
        return rate, relevance, np.log(1 / flip - 1) / (0.8 * np.log(1 / noisy - 1))

    def where(self, figure, value):
        """Rate, relevance and β, where figure 0 (rate) or 1 (relevance) has this value."""
        return self.point(
            brentq(lambda flip: self.point(flip)[figure] - value, 1e-30, 0.5 - 1e-9, xtol=1e-30)
        )


@pytest.fixture(scope="session")
def binary():
    return BinaryCurve()
