"""The accelerator's command, on a CPU that takes an accelerator's branches."""

import jax
import numpy as np
import pytest

import ibjax
from experiments.benchmarks import accelerator
from ibjax.numerics import devices
from ibjax.runtime import engine


@pytest.fixture
def forced(monkeypatch):
    for module in (devices, engine):
        monkeypatch.setattr(module, "platform_of", lambda array=None: "gpu")
    yield
    # Programs that were traced for an accelerator must not serve later tests.
    jax.clear_caches()


def test_the_command_checks_and_times(forced, capsys):
    accelerator.main(["--quick"])
    printed = capsys.readouterr().out
    assert all(name in printed for name in ("float32 sweep", "float64 batch", "`vmap`", "One pass"))


def test_a_small_table_that_is_not_committed_compiles_nothing(forced, monkeypatch):
    monkeypatch.delattr(engine.Engine, "compiled")
    assert ibjax.solve(np.array([[45.0, 5], [5, 45]]), beta=50).relevance == pytest.approx(0.531004, abs=1e-6)
    assert ibjax.sweep(np.array([[45.0, 5], [5, 45]])).converged.all()
