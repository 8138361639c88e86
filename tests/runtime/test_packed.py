"""A long sweep's arrays, which leave out the clusters that are not alive."""

import pickle

import jax
import numpy as np
import pytest

import ibjax
from ibjax.runtime import packed as packing
from ibjax.runtime.packed import Packed, pack
from tests.oracles import seeded

FIELDS = ("decoder", "encoder", "cluster_mass", "rate")


@pytest.mark.parametrize("axis", [-1, -2, -3])
def test_packing_loses_nothing_and_keeps_only_what_differs(axis):
    arrays = np.random.default_rng(0).random((4, 5, 5, 5))
    for point, array in enumerate(arrays):
        np.moveaxis(array, axis, 0)[point:] = np.moveaxis(array, axis, 0)[-1]
    packed = pack(arrays, axis, 10**6)
    assert [point.shape[axis] for point in packed.points] == [1, 2, 3, 4]
    np.testing.assert_array_equal(packed.whole(), arrays)


@pytest.mark.parametrize("shape", [(9, 3), (9, 3, 2), (70, 3, 2)], ids=["short", "tasks", "tall"])
def test_a_packed_sweep_is_used_like_any_other(shape, monkeypatch, tmp_path):
    table, lams = seeded(0, shape), [0.6, 0.95, 0.85]
    plain = ibjax.sweep(table, lams)
    monkeypatch.setattr(packing, "LEAST_PACKED", 0)
    packed = ibjax.sweep(table, lams)
    assert isinstance(packed._decoder, Packed)

    def saved(curve):
        ibjax.save(tmp_path / "curve.npz", curve)
        return ibjax.load(tmp_path / "curve.npz")

    uses = [
        lambda curve: curve,
        lambda curve: curve[1],
        lambda curve: curve[::-1],
        lambda curve: jax.tree.map(np.asarray, curve),
        lambda curve: pickle.loads(pickle.dumps(curve)),
        saved,
    ]
    for use in uses:
        for name in FIELDS:
            np.testing.assert_array_equal(getattr(use(packed), name), getattr(use(plain), name))
    np.testing.assert_array_equal(jax.jit(lambda curve: curve.decoder)(packed), plain.decoder)
