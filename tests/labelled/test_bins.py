import numpy as np
import pytest
from scipy.stats import entropy

from ibjax.labelled.bins import bin_edges, binned


def codes_of(values, bins, weights=None):
    return binned(values, bin_edges(values, bins, weights)).codes


def tied_sample(random):
    """Up to three heavy ties among other values, which may be rounded, and may have weights."""
    values = random.normal(size=random.integers(2, 300)).round(random.integers(4))
    for tie in random.choice([*values[:2], values.min(), values.max()], random.integers(4)):
        values = np.append(values, [tie] * random.integers(1, 1000))
    return values, random.gamma(0.5, size=len(values)) if random.random() < 0.5 else None


def test_y_and_minus_y_keep_the_same_information_and_a_y_that_varies_is_cut():
    random = np.random.default_rng(0)
    for _ in range(1000):
        (values, weights), bins = tied_sample(random), int(random.integers(2, 12))
        up, down = (np.bincount(codes_of(y, bins, weights), weights) for y in (values, -values))
        assert entropy(up) == pytest.approx(entropy(down), abs=1e-12)
        assert up.all() and min(2, len(set(values))) <= len(up) <= bins


def test_values_without_ties_get_equal_bins():
    values = np.random.default_rng(0).normal(size=1200)
    assert np.bincount(codes_of(values, 8)).tolist() == [150] * 8
    assert np.bincount(codes_of(values, np.array([0.01, 0.5]))).tolist() == [12, 588, 600]


@pytest.mark.parametrize("place", [0, 1, 37, 99])
@pytest.mark.parametrize("bins", [3, 4, 9])
def test_a_tie_gets_a_bin_of_its_own_and_the_rest_share_the_others(place, bins):
    values = np.append(np.arange(100.0), [place] * 400)
    codes = codes_of(values, bins)
    assert set(values[codes == codes[-1]]) == {place} and codes.max() == bins - 1


def test_weights_count_as_copies_and_edges_apply_to_other_rows():
    values, copies = np.arange(30.0), np.random.default_rng(0).integers(6, size=30)
    edges = bin_edges(np.append(values, np.nan), 4, np.append(copies, 50))
    np.testing.assert_array_equal(edges, bin_edges(values.repeat(copies), 4))
    assert binned(np.array([-np.inf, edges[0], 99, np.nan]), edges).codes.tolist() == [0, 1, 3, -1]
