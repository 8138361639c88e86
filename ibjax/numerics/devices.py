"""Where work on an array runs."""

from typing import Any

import jax


def platform_of(array: Any = None) -> str:
    """That of the device that holds the array. NumPy's arrays and traced ones go to the default device."""
    if isinstance(array, jax.Array) and not isinstance(array, jax.core.Tracer):
        return next(iter(array.devices())).platform
    default = jax.config.jax_default_device  # type: ignore[attr-defined]
    return getattr(default, "platform", default) or jax.default_backend()


def is_on_cpu(array: Any = None) -> bool:
    return platform_of(array) == "cpu"
