"""What a caller's `vmap` makes of a solver.

Every lane of a batched loop waits for the slowest, at each level of nesting. An accelerator has the idle
units to pay for that, and a CPU has not.
"""

from collections.abc import Callable
from typing import Any

import jax
from jax import lax


def by_turns_on_cpu(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, for which `vmap` is a loop on a CPU. Its arguments must have no derivatives."""
    function = jax.jit(function)
    batchable = jax.custom_batching.custom_vmap(function)

    @batchable.def_vmap
    def batched(size: int, are_batched: list[Any], *arguments: Any) -> tuple[Any, Any]:
        def as_lanes() -> Any:
            axes = jax.tree.map(lambda is_batched: 0 if is_batched else None, tuple(are_batched))
            return jax.vmap(function, axes, axis_size=size)(*arguments)

        def turn(index: jax.Array) -> Any:
            def own(is_batched: bool, leaf: jax.Array) -> jax.Array:
                return leaf[index] if is_batched else leaf

            return batchable(*jax.tree.map(own, tuple(are_batched), arguments))

        def by_turns() -> Any:
            return lax.map(turn, jax.numpy.arange(size))

        results = lax.platform_dependent(cpu=by_turns, default=as_lanes) if size else as_lanes()
        return results, jax.tree.map(lambda _: True, results)

    return batchable
