"""The encoder that a state stands for, computed when it is asked for."""

from collections.abc import Callable
from typing import Any, NamedTuple

from jax import Array

from ibjax.bottleneck.model.rule import Source
from ibjax.numerics import flow, xp
from ibjax.tables import kernel
from ibjax.tables.base import Block, Table

UNPLACED = -1
"""The label of a row that no solver has put in a cluster."""


def finish(block: Block, encoder: Array, prior: Array, hard: Array) -> Array:
    """Give an empty row the prior q(u), as nothing is known of it, and round a hard encoder."""
    encoder = xp.where(block.mass[:, None] > 0, encoder, prior[None, :])
    return flow.branch(
        hard, lambda: xp.one_hot(xp.argmax(encoder, 1), len(prior), encoder.dtype), lambda: encoder
    )


class EncoderWeights(NamedTuple):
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


class LazyEncoder(NamedTuple):
    """The points of a sweep share one table, so only `own` gains the sweep's axis."""

    own: EncoderWeights
    table: Table
    table_axes: Array
    """Holds nothing: its shape is the leading axes that a caller's `vmap` gave the table."""

    def indexed(self, index: Callable[[Any], Any]) -> "LazyEncoder":
        return index(self) if self.table_axes.ndim else self._replace(own=index(self.own))

    def row_mass(self) -> Array:
        """p(x), with the axes of the points."""
        if self.table_axes.ndim:
            return flow.each(LazyEncoder.row_mass, self)
        source = Source.of(self.table)
        return xp.broadcast_to(
            source.rows.unpad(source.row_mass()), (*self.own.hard.shape, source.rows.n_rows)
        )

    def compute(self) -> Array:
        if self.table_axes.ndim:
            return flow.each(LazyEncoder.compute, self)
        if self.own.hard.ndim:
            return flow.each(lambda own: self._replace(own=own).compute(), self.own)
        rows = self.table.rows()
        return rows.unpad(kernel.per_row(rows, self.own.encode))
