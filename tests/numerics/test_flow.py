"""Control flow that does less work than its arrays' shapes suggest."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from ibjax.numerics import flow


def squares_and_sums(items):
    return items**2, items.sum(0)


def on_some(items, wanted):
    return flow.on_some(squares_and_sums, items, wanted, (-items, -items[0]), 4)


@pytest.mark.parametrize("run", [on_some, jax.jit(on_some)], ids=["plain", "compiled"])
@pytest.mark.parametrize("count", [0, 1, 4, 5, 9, 10])
def test_only_the_wanted_items_change(run, count):
    items, wanted = np.arange(1.0, 31).reshape(3, 10), np.random.default_rng(count).permutation(10) < count
    squares, sums = run(items, wanted)
    assert_array_equal(squares, np.where(wanted, items**2, -items))
    assert_array_equal(sums, np.where(wanted, items.sum(0), -items[0]))


def test_compiled_code_takes_only_the_turns_that_the_wanted_items_need():
    turns = []

    def counted(items):
        jax.debug.callback(lambda: turns.append(1))
        return items

    run = jax.jit(lambda items: flow.on_some(counted, items, items >= 35, items, 4))
    run(np.arange(40.0)).block_until_ready()
    jax.effects_barrier()
    assert len(turns) == 2
