"""Rows cut into equal blocks and visited in a loop, so that no X×U array is ever formed."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from ibjax.numerics import flow, xp
from ibjax.numerics.devices import is_manual

ACCELERATOR_ROWS = 2**16
"""The height of a block where each loop iteration costs several kernel launches."""


class WholeRows(NamedTuple):
    """All the rows as one block."""

    block: Any

    @property
    def n_rows(self) -> int:
        return len(self.block.mass)

    def scan(
        self, visit: Callable[..., tuple[Any, Any]], *per_row: Any, scaled: bool = False
    ) -> tuple[Any, Any]:
        return visit(self.block, *per_row)

    def pad(self, array: Array) -> Array:
        return array

    def unpad(self, array: Array) -> Array:
        return array


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class BlockRows:
    blocks: Any
    """A `Block` whose arrays have a leading axis over the blocks."""
    n_rows: int = field(metadata={"static": True})
    dealt: bool = field(default=False, metadata={"static": True})
    """Whether the rows go to the blocks in turn, like cards, or in runs."""

    def scan(
        self, visit: Callable[..., tuple[Any, Any]], *per_row: Any, scaled: bool = False
    ) -> tuple[Any, Any]:
        n_blocks = len(self.blocks.mass)
        if n_blocks == 1:
            return visit(jax.tree.map(lambda a: a[0], self.blocks), *per_row)
        per_row = jax.tree.map(lambda a: a.reshape(n_blocks, -1, *a.shape[1:]), per_row)
        if is_manual():
            visit = _closed_over_copies(visit, (self.blocks, *per_row))
        total, joined = _scan(jax.checkpoint(visit, prevent_cse=False), (self.blocks, *per_row), scaled)
        return total, jax.tree.map(lambda a: a.reshape(-1, *a.shape[2:]), joined)

    def normalised(self, total: Array | None = None) -> "BlockRows":
        """With the masses divided by their sum, or by the sum of a table that these rows are part of."""
        mass = self.blocks.mass
        return replace(
            self, blocks=self.blocks._replace(mass=mass / (mass.sum() if total is None else total))
        )

    def pad(self, array: Array) -> Array:
        array = pad_rows(array, self.blocks.mass.size)
        return _interleave(array, len(self.blocks.mass)) if self.dealt else array

    def unpad(self, array: Array) -> Array:
        return (_interleave(array, self.blocks.mass.shape[1]) if self.dealt else array)[: self.n_rows]


def pad_rows(array: Array, height: int) -> Array:
    return jnp.pad(array, [(0, height - len(array))] + [(0, 0)] * (array.ndim - 1))


def are_masses(cells: Array) -> Array:
    """Whether the cells are finite, not negative and not all zero."""
    total = xp.sum(cells)
    return ~xp.any(cells < 0) & (total > 0) & (total < jnp.inf)


def _interleave(array: Array, stride: int) -> Array:
    return array.reshape(-1, stride, *array.shape[1:]).swapaxes(0, 1).reshape(array.shape)


def rescaled(terms: Any, exponent: Array, common: Array) -> Any:
    """exp(exponent)·terms, as multiples of exp(common)."""
    return jax.tree.map(lambda term: term * jnp.broadcast_to(jnp.exp(exponent - common), term.shape), terms)


def _closed_over_copies(visit: Callable[..., Any], blocks: Any) -> Callable[..., Any]:
    """JAX cannot transpose a scan in a `shard_map` that closes over values from outside it."""
    converted, outer = jax.closure_convert(visit, *jax.tree.map(lambda a: a[0], blocks))
    copies = [value * 1 for value in outer]
    return lambda *block: converted(*block, *copies)


def _scan(visit: Callable[..., tuple[Any, Any]], blocks: Any, scaled: bool) -> tuple[Any, Any]:
    zeros, _ = flow.blank(visit, *jax.tree.map(lambda a: a[0], blocks))
    lowest, zeros = (zeros[0] - jnp.inf, zeros[1]) if scaled else (None, zeros)

    def add(carry: tuple[Any, Any, Any], block: Any) -> tuple[tuple[Any, Any, Any], Any]:
        common, total, lost = carry
        part, per_row = visit(*block)
        if scaled:
            (exponent, part), before = part, common
            common = jnp.maximum(before, exponent)
            part, (total, lost) = rescaled(part, exponent, common), rescaled((total, lost), before, common)
        # Kahan's sum: over thousands of float32 blocks a plain one drifts past the tolerance.
        part = jax.tree.map(jnp.add, part, lost)
        grown = jax.tree.map(jnp.add, total, part)
        return (common, grown, jax.tree.map(lambda p, new, old: p - (new - old), part, grown, total)), per_row

    (common, total, _), per_row = lax.scan(add, (lowest, zeros, zeros), blocks)
    return (common, total) if scaled else total, per_row
