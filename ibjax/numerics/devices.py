"""Where work on an array runs."""

from typing import Any

import jax


def device_of(tree: Any) -> Any:
    """The one device that the first array of a pytree is committed to, or None."""
    leaf = next(iter(jax.tree.leaves(tree, is_leaf=lambda node: isinstance(node, list))), None)
    is_placed = isinstance(leaf, jax.Array) and not isinstance(leaf, jax.core.Tracer) and leaf.committed
    return next(iter(leaf.devices())) if is_placed and len(leaf.devices()) == 1 else None  # type: ignore[union-attr]


def platform_of(array: Any = None) -> str:
    """That of the device that holds the array. NumPy's arrays and traced ones go to the default device."""
    if isinstance(array, jax.Array) and not isinstance(array, jax.core.Tracer):
        return next(iter(array.devices())).platform
    default = jax.config.jax_default_device  # type: ignore[attr-defined]
    return getattr(default, "platform", default) or jax.default_backend()


def is_on_cpu(array: Any = None) -> bool:
    return platform_of(array) == "cpu"
