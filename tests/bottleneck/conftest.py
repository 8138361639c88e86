import itertools

import numpy as np
import pytest
from scipy.optimize import linprog
from scipy.special import entr


@pytest.fixture(scope="session")
def lattice():
    def points(steps, size):
        """The distributions on `size` outcomes whose entries are multiples of 1/steps."""
        heads = np.array(list(itertools.product(range(steps + 1), repeat=size - 1)))
        heads = heads[heads.sum(axis=1) <= steps]
        return np.column_stack([heads, steps - heads.sum(axis=1)]) / steps

    return points


@pytest.fixture(scope="session")
def envelope(lattice):
    def lower_bound(table, lam):
        """V from below, for few rows: Witsenhausen and Wyner's concave envelope, as a linear programme."""
        joint = np.reshape(table, (*np.shape(table)[:2], -1)) / np.sum(table)
        joint = joint[joint.any(axis=(1, 2))]
        prior = joint.sum(axis=(1, 2))
        channel = joint / prior[:, None, None]

        def phi(posteriors):
            with_rows = posteriors[:, :, None] * channel.sum(axis=1)
            with_labels = np.tensordot(posteriors, channel, 1)
            tasks = entr(with_rows.sum(axis=1)).sum(axis=1)
            rows, labels = (entr(part).sum(axis=(1, 2)) - tasks for part in (with_rows, with_labels))
            return ((1 - lam) * rows - lam * labels) / np.log(2)

        coarse = lattice(10, len(prior))
        grid = np.vstack([coarse, prior])
        for spread in (0.3, 0.06, 0.01, 0.002):
            weights = linprog(-phi(grid), A_eq=grid.T, b_eq=prior, options={"presolve": False}).x
            used = grid[weights > 0]
            near = (used[:, None] + spread * (lattice(7, len(prior)) - 1 / len(prior))).reshape(
                -1, len(prior)
            )
            near = np.maximum(near, 0)
            grid = np.vstack([used, near / near.sum(axis=1, keepdims=True)])
        # The programme meets its constraints only roughly, so score the encoder that it stands for.
        mixture = weights[weights > 0, None] * used
        mixture *= prior / mixture.sum(axis=0)
        mass = mixture.sum(axis=1)
        return mass @ phi(mixture / mass[:, None]) - phi(prior[None])[0]

    return lower_bound
