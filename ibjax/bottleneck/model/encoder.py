"""The encoder that a state stands for, computed when it is asked for."""

from collections.abc import Callable
from typing import Any, NamedTuple

from jax import Array

from ibjax.numerics import flow, xp
from ibjax.tables import kernel
from ibjax.tables.base import Block, Rows, Table

UNPLACED = -1


def finish(block: Block, encoder: Array, prior: Array, hard: Array) -> Array:
    """Give an empty row the prior q(u), as nothing is known of it, and round a hard encoder."""
    encoder = xp.where(block.mass[:, None] > 0, encoder, prior[None, :])
    return flow.branch(
        hard, lambda: xp.one_hot(xp.argmax(encoder, 1), len(prior), encoder.dtype), lambda: encoder
    )


class Recipe(NamedTuple):
    """K×U numbers that give an X×U encoder, and the rows that a solver placed itself."""

    weights: Array
    remainder: Array
    """To be added to the weights. The two keep their digits when a solve in float64 returns float32."""
    prior: Array
    hard: Array
    is_fixed: Array
    """Whether the encoder has no derivatives."""
    labels: Array | None
    """[X]: each row's cluster, or `UNPLACED`."""

    def encode(self, block: Block) -> Array:
        encoder = finish(block, kernel.encode(block, self.weights + self.remainder), self.prior, self.hard)
        encoder = xp.where(self.is_fixed, xp.stop_gradient(encoder), encoder)
        if self.labels is None:
            return encoder
        # JAX refuses plain indexing here on a sharded table.
        labels = self.labels.take(block.index, mode="clip")
        placed = xp.one_hot(labels, encoder.shape[1], encoder.dtype)
        return xp.where(labels[:, None] == UNPLACED, encoder, placed)

    def encode_all(self, rows: Rows) -> Array:
        return rows.unpad(rows.scan(lambda block: (None, self.encode(block)))[1])


class LazyEncoder(NamedTuple):
    """The recipes of a sweep share one table, so only `recipe` gains the sweep's axis."""

    recipe: Recipe
    table: Table
    table_axes: Array
    """Holds nothing: its shape is the leading axes that a caller's `vmap` gave the table."""

    def indexed(self, index: Callable[[Any], Any]) -> "LazyEncoder":
        return index(self) if self.table_axes.ndim else self._replace(recipe=index(self.recipe))


def compute(lazy: LazyEncoder) -> Array:
    if lazy.table_axes.ndim:
        return flow.each(compute, lazy)
    if lazy.recipe.hard.ndim:
        return flow.each(lambda recipe: compute(lazy._replace(recipe=recipe)), lazy.recipe)
    return lazy.recipe.encode_all(lazy.table.rows())
