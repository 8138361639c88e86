import jax
import numpy as np

from ibjax.numerics.devices import platform_of


def test_an_array_is_worked_on_where_it_lies(monkeypatch):
    held = jax.device_put(np.ones(3), jax.devices("cpu")[0])
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    assert (platform_of(held), platform_of(np.ones(3))) == ("cpu", "gpu")
    with jax.default_device(jax.devices("cpu")[0]):
        assert platform_of(np.ones(3)) == "cpu"
