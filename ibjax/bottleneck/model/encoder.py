"""The encoder that a state stands for, computed when it is asked for."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from ibjax.numerics.safe import first_largest
from ibjax.tables import kernel
from ibjax.tables.base import Block, Rows, Table


def hardened(encoder: Array) -> Array:
    chosen = first_largest(encoder, -1)
    return jax.nn.one_hot(chosen, encoder.shape[-1], dtype=encoder.dtype)


def finish(block: Block, encoder: Array, prior: Array, hard: Array) -> Array:
    """Give an empty row the prior q(u), as nothing is known of it, and round a hard encoder."""
    encoder = jnp.where(block.mass[:, None] > 0, encoder, prior[None, :])
    return jnp.where(hard, hardened(encoder), encoder)


class Recipe(NamedTuple):
    """K×U numbers that give an X×U encoder."""

    weights: Array
    prior: Array
    hard: Array

    def encode(self, block: Block) -> Array:
        encoder, _ = kernel.softmax_with_norm(block.average(kernel.flat(self.weights)))
        return finish(block, encoder, self.prior, self.hard)

    def encode_all(self, rows: Rows) -> Array:
        return rows.unpad(rows.scan(lambda block: (None, self.encode(block)))[1])


class LazyEncoder(NamedTuple):
    """The recipes of a sweep share one table, so only `recipe` gains the sweep's axis."""

    recipe: Recipe
    table: Table
    table_axes: Array
    """Holds nothing: its shape is the leading axes that a caller's `vmap` gave the table."""

    def select(self, index: object) -> "LazyEncoder":
        if self.table_axes.ndim:
            return jax.tree.map(lambda leaf: leaf[index], self)
        return self._replace(recipe=jax.tree.map(lambda leaf: leaf[index], self.recipe))


@jax.jit
def compute(lazy: LazyEncoder) -> Array:
    if lazy.table_axes.ndim:
        return jax.lax.map(compute, lazy)
    if lazy.recipe.hard.ndim:
        return jax.lax.map(lambda recipe: compute(lazy._replace(recipe=recipe)), lazy.recipe)
    return lazy.recipe.encode_all(lazy.table.rows())
