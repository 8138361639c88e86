"""The control flow of the core: JAX's on JAX arrays, and Python's on NumPy's.

In Python an array may change its shape from one turn of a loop to the next, which `fit` makes use of.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import numpy as np
from jax import Array, lax

from ibjax.numerics import xp
from ibjax.numerics.devices import is_manual, varying, with_varying_carry
from ibjax.numerics.safe import safe_divide

Carry = TypeVar("Carry")
Result = TypeVar("Result")


def is_compiled(*trees: Any) -> bool:
    return xp.is_jax(jax.tree.leaves(trees))


def fit(needed: Array, most: int) -> int:
    """The length of an axis that holds `needed` entries: that number in Python, and `most` when compiled."""
    return most if xp.is_jax(needed) else max(1, min(int(needed), most))


def at_once(count: Array) -> int:
    """How many like jobs to do as one: all `count` in Python, which pays by the call, and one compiled."""
    return 1 if xp.is_jax(count) else int(count)


def select(first_is: Array, first: Result, second: Result) -> Result:
    """One of two pytrees, by a scalar."""
    if xp.is_jax(first_is):
        return jax.tree.map(lambda one, other: xp.where(first_is, one, other), first, second)
    return first if first_is else second


def branch(first_is: Array, first: Callable[[], Result], second: Callable[[], Result]) -> Result:
    """The result of one function. Compiled code runs both, so give an unwanted loop no steps.

    Under `vmap` a `lax.cond` runs both too, and it copies the table for each lane.
    """
    if xp.is_jax(first_is):
        return select(first_is, first(), second())
    return first() if first_is else second()


def when(is_wanted: Array, function: Callable[[], Result], otherwise: Result) -> Result:
    """`function()`, or `otherwise`. As a loop, it costs nothing under `vmap` while no lane wants it."""
    return while_loop(lambda both: both[0], lambda _: (xp.FALSE, function()), (is_wanted, otherwise))[1]


def while_loop(running: Callable[[Carry], Any], advance: Callable[[Carry], Carry], carry: Carry) -> Carry:
    if is_compiled(carry):
        advance, carry = with_varying_carry(advance, carry)
        return lax.while_loop(running, lambda carry: varying(advance(carry), carry), carry)
    while running(carry):
        carry = advance(carry)
    return carry


def do_while(
    advance: Callable[[Carry], tuple[Carry, Result]], running: Callable[[Carry], Any], carry: Carry
) -> tuple[Carry, Result]:
    """At least one turn. Also returns the last turn's other result, so that nothing computes it again."""

    def turn(loop: Any) -> Any:
        carry, result = advance(loop[0])
        return carry, result, running(carry)

    result: Any = None
    if is_compiled(carry):
        # Traced once, for the result's shape and for the loop.
        advance, carry = jax.jit(advance, inline=True), varying(carry)
        result = blank(advance, carry)[1]
    return while_loop(lambda loop: loop[2], turn, (carry, result, xp.TRUE))[:2]


def blank(function: Callable[..., Result], *arguments: Any) -> Result:
    """Zeros in the place of what a function of JAX arrays returns."""
    shapes = jax.eval_shape(function, *arguments)
    return varying(jax.tree.map(lambda like: lax.full(like.shape, 0, like.dtype), shapes), arguments)


def repeat(count: Any, advance: Callable[[Array, Carry], Carry], carry: Carry) -> Carry:
    """`advance(turn, carry)`, `count` times."""
    first: Any = np.int32(0), carry
    return while_loop(lambda both: both[0] < count, lambda both: (both[0] + 1, advance(*both)), first)[1]


def scan(advance: Callable[[Carry, Any], tuple[Carry, Any]], carry: Carry, items: Any) -> tuple[Carry, Any]:
    """`lax.scan`, over at least one item."""
    if is_compiled(carry, items):

        def turn(carry: Carry, item: Any) -> tuple[Carry, Any]:
            moved, result = advance(carry, item)
            return varying(moved, carry), result

        first = jax.tree.map(lambda leaf: leaf[0], items) if is_manual() else None
        return lax.scan(*with_varying_carry(turn, carry, first), items)
    results = []
    for index in range(len(jax.tree.leaves(items)[0])):
        carry, result = advance(carry, jax.tree.map(lambda leaf: leaf[index], items))  # noqa: B023
        results.append(result)
    return carry, jax.tree.map(_stacked, *results)


def _stacked(*leaves: Any) -> np.ndarray:
    return np.asarray(leaves[0])[None] if len(leaves) == 1 else np.stack(leaves)


def on_some(
    function: Callable[[Array], Result], items: Array, wanted: Array, otherwise: Result, at_a_time: int
) -> Result:
    """`function` of the `wanted` items, and `otherwise` for the rest. All lie along the last axis.

    It takes so many `at_a_time`, in a loop that is as long as their number needs.
    """
    if not xp.is_jax(items):
        which = np.flatnonzero(wanted)
        parts = np.split(which, range(at_a_time, len(which), at_a_time))
        results = [function(items.take(part, -1)) for part in parts]
        found = jax.tree.map(lambda *own: np.concatenate(own, -1), *results)
        if len(which) == len(wanted):
            return found
        return jax.tree.map(lambda rest, own: xp.set_at(rest, (..., which), own), otherwise, found)
    count, (order,) = xp.count(wanted), jax.numpy.nonzero(wanted, size=len(wanted))

    def advance(turn: Array, done: Any) -> Any:
        which = lax.dynamic_slice_in_dim(order, turn * at_a_time, at_a_time)
        found = function(items.take(which, -1))
        return jax.tree.map(lambda rest, own: xp.set_at(rest, (..., which), own), done, found)

    # The last turn may take some that are not wanted.
    done = repeat(-(-count // at_a_time), advance, otherwise)
    return jax.tree.map(
        lambda own, rest: xp.where(xp.broadcast_to(wanted, own.shape), own, rest), done, otherwise
    )


def root(function: Callable[[Array], Array], known: Array) -> Array:
    """`known`, a root of a rising scalar function, with the derivatives that follow from that."""
    if not xp.is_jax(known):
        return known
    return lax.custom_root(
        function,
        known,
        lambda _, known: known,
        lambda linear, value: safe_divide(value, linear(xp.ones_like(value))),
    )


def each(function: Callable[[Any], Result], items: Any) -> Result:
    """`lax.map`."""
    return scan(lambda _, item: (None, function(item)), None, items)[1]
