"""A second labelled argument is matched to the first by label."""

import numpy as np
import pandas as pd
import pytest

import ibjax

TABLE = pd.DataFrame([[50, 5], [10, 20], [3, 12]], list("abc"), list("pq"))
ENCODER = pd.DataFrame([[0.9, 0.1], [0.3, 0.7], [0.0, 1.0]], list("abc"))
LOSS = pd.DataFrame([[0, 1], [5, 0]], list("pq"))
COST = pd.Series([0.0, 1, 4], list("abc"))
CALLS = {
    "evaluate": (ENCODER, lambda encoder: ibjax.evaluate(TABLE, encoder).relevance),
    "step": (ENCODER, lambda encoder: ibjax.step(TABLE, encoder, 0.9)),
    "init": (
        ENCODER,
        lambda init: ibjax.solve(TABLE, 0.9, init=init, solver=ibjax.BlahutArimoto(), max_steps=1).rate,
    ),
    "loss": (LOSS, lambda loss: ibjax.rate_distortion(TABLE, loss, slope=3).distortion),
    "loss of a law": (LOSS, lambda loss: ibjax.rate_distortion(TABLE.sum(), loss, slope=1).distortion),
    "cost": (COST, lambda cost: ibjax.capacity(TABLE.div(TABLE.sum(axis=1), axis=0), cost, 0.3).capacity),
}


@pytest.mark.parametrize("name", CALLS)
def test_the_order_of_labelled_rows_does_not_matter(name):
    given, call = CALLS[name]
    np.testing.assert_allclose(call(given[::-1]), call(given.to_numpy()))
    with pytest.raises(ValueError, match="labels"):
        call(given.rename(index=str.upper))
