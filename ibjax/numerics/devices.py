"""Where work on an array runs: its device, or the caller's mesh."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import jax

from ibjax.numerics.checks import is_traced
from ibjax.numerics.xp import Function

Tree = TypeVar("Tree")


def device_of(tree: Any) -> Any:
    """The one device that a pytree's first committed array lies on, or None."""

    def is_numbers(node: Any) -> bool:
        # A long nested list would take seconds to walk.
        return isinstance(node, list) and not (node and isinstance(node[0], jax.Array))

    for leaf in jax.tree.leaves(tree, is_leaf=is_numbers):
        if isinstance(leaf, jax.Array) and not isinstance(leaf, jax.core.Tracer) and leaf.committed:
            return next(iter(leaf.devices())) if len(leaf.devices()) == 1 else None
    return None


def keeps_device(function: Function) -> Function:
    """For a function that checks its input on the host: the result goes back to the input's device."""

    @wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        result, device = function(*arguments, **options), device_of((arguments, options))
        return result if device is None or is_traced(result) else jax.device_put(result, device)

    return cast(Function, call)


def platform_of(array: Any = None) -> str:
    """That of the device that holds the array. NumPy's arrays and traced ones go to the default device."""
    if isinstance(array, jax.Array) and not isinstance(array, jax.core.Tracer):
        return next(iter(array.devices())).platform
    default = jax.config.jax_default_device  # type: ignore[attr-defined]
    return getattr(default, "platform", default) or jax.default_backend()


def is_on_cpu(array: Any = None) -> bool:
    return platform_of(array) == "cpu"


def replicated(array: Any) -> Any:
    """A traced array, whole on each device of a caller's explicit mesh. `Problem.shard` splits rows."""
    sharding = jax.typeof(array).sharding
    return jax.reshard(array, sharding.update(spec=jax.P())) if any(sharding.spec) else array


def is_manual() -> bool:
    """Whether the call is inside a `shard_map`."""
    return bool(jax.sharding.get_abstract_mesh().manual_axes)


def varying(tree: Tree, *others: Any) -> Tree:
    """Under a caller's `shard_map`: `tree`, typed as varying over every axis that it or the others do."""
    if not is_manual():
        return tree

    def axes_of(leaf: Any) -> frozenset:
        return jax.typeof(leaf).manual_axis_type.varying

    axes = frozenset().union(*map(axes_of, jax.tree.leaves((tree, others))))
    return jax.tree.map(lambda leaf: jax.lax.pcast(leaf, tuple(axes - axes_of(leaf)), to="varying"), tree)


def with_varying_carry(body: Function, carry: Tree, *item: Any) -> tuple[Function, Tree]:
    """A loop's body and first carry. A constant carry must be typed as varying where the body makes it so."""
    if not is_manual():
        return body, carry
    # Jitted, the body is traced again only if the carry's type changes.
    jitted, carry = jax.jit(body, inline=True), varying(carry, item)
    return cast(Function, jitted), varying(carry, jax.eval_shape(jitted, carry, *item))


def on_callers_mesh(function: Callable[..., Any], *arguments: Any) -> Any:
    """A traced call. The compiler splits it over explicit axes, which few of its operations would suit."""
    meshes = (jax.typeof(leaf).sharding.mesh for leaf in jax.tree.leaves(arguments))
    if (mesh := next((mesh for mesh in meshes if mesh.explicit_axes), None)) is None:
        return function(*varying(arguments))
    with jax.sharding.use_abstract_mesh(mesh):
        return jax.sharding.auto_axes(function, axes=mesh.explicit_axes, out_sharding=jax.P())(
            *varying(arguments)
        )
