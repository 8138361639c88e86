"""What a caller's `vmap` makes of a solver.

Every lane of a batched loop waits for the slowest, at each level of nesting. An accelerator has the idle
units to pay for that, and a CPU has not.
"""

from collections.abc import Callable
from typing import Any

import jax
from jax import lax

from ibjax.numerics.devices import is_on_cpu, varying


def by_turns_on_cpu(jitted: Callable[..., Any]) -> Callable[..., Any]:
    """The function, for which `vmap` is a loop on a CPU. Its arguments must have no derivatives."""

    @jax.custom_batching.custom_vmap
    def batchable(*arguments: Any) -> Any:
        # A `vmap` rule runs under the same mesh, but named. So named here too, the function is traced once.
        with jax.sharding.use_abstract_mesh(jax.sharding.get_abstract_mesh()):
            return jitted(*varying(arguments))

    @batchable.def_vmap
    def batched(size: int, are_batched: list[Any], *arguments: Any) -> tuple[Any, Any]:
        def by_lane(choose: Callable[..., Any], *trees: Any) -> Any:
            return jax.tree.map(choose, tuple(are_batched), *trees)

        def on_device(*own: Any) -> Any:
            count = len(
                jax.tree.leaves(by_lane(lambda is_batched, leaf: leaf if is_batched else None, own))[0]
            )
            if not (count and is_on_cpu()):
                return jax.vmap(jitted, by_lane(lambda is_batched: 0 if is_batched else None))(*own)
            return lax.map(
                lambda index: batchable(
                    *by_lane(lambda is_batched, leaf: leaf[index] if is_batched else leaf, own)
                ),
                jax.numpy.arange(count),
            )

        lanes = jax.tree.leaves(by_lane(lambda is_batched, leaf: leaf if is_batched else None, arguments))
        sharding = next(
            (own for own in (jax.typeof(leaf).sharding for leaf in lanes) if any(own.spec[:1])), None
        )
        if sharding is None:
            results = on_device(*arguments)
        else:
            # Each device solves its own share of the stack.
            split = jax.P(sharding.spec[0])
            specs = by_lane(lambda is_batched: split if is_batched else jax.P())
            results = jax.shard_map(
                on_device, mesh=sharding.mesh, in_specs=specs, out_specs=split, check_vma=False
            )(*arguments)
        return results, jax.tree.map(lambda _: True, results)

    return jax.jit(batchable)
