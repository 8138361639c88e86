"""Samples, with what a table forgets: their order and their groups."""

from dataclasses import replace
from typing import Any, Self

import jax
import numpy as np

from ibjax.bottleneck.model.counts import Counts, code_variable, count_samples
from ibjax.bottleneck.model.labels import Labels
from ibjax.bottleneck.model.problem import Problem, problem_of
from ibjax.labelled.coding import Factor, as_frame, joined
from ibjax.labelled.crosstab import count_table
from ibjax.numerics.checks import as_count
from ibjax.tables.build import cells_of, is_sparse


class Samples:
    """n samples of x, y and z, as `Problem.from_samples` takes them. They stand wherever a problem does.

    `estimate` also uses `groups` [n], which marks samples that are not independent, such as one subject's.

    >>> Samples(["a", "b"] * 50, [["p", 0], ["q", 1]] * 50, joint_y=True).problem
    Problem(X=2, Y=2)
    """

    def __init__(
        self,
        x: Any,
        y: Any,
        z: Any = None,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        joint_y: bool = False,
        task_weights: Any = None,
    ) -> None:
        self._keep(count_samples(x, y, z, sample_weight, groups, joint_y, task_weights))

    @classmethod
    def from_sequence(
        cls, symbols: Any, past: int, future: int = 1, *, target: Any = None, side: Any = None, gap: int = 0
    ) -> "Samples":
        """Windows of a stream: X is `past` symbols in a row, and Y the `future` that follow after `gap`.

        Y comes from the stream `target` if one is given, and Z is the stream `side` over the same steps as X.
        With `side=target`, I(X;Y|Z) is the transfer entropy. A list of streams is several trials, and no
        window crosses two. Only the windows that occur get a place in the table.

        >>> Samples.from_sequence("abc" * 100, past=2).problem.labels.x
        (('a', 'b'), ('b', 'c'), ('c', 'a'))
        """
        past, future, gap = as_count("past", past), as_count("future", future), as_count("gap", gap, 0)
        streams = {"symbols": symbols, "target": target, "side": side}
        trials = {name: _trials(name, stream) for name, stream in streams.items() if stream is not None}
        lengths, span = [len(trial) for trial in trials["symbols"]], past + gap + future
        for name, own in trials.items():
            if (others := [len(trial) for trial in own]) != lengths:
                raise ValueError(f"lengths differ: {name} has {others[:9]}, symbols has {lengths[:9]}")
        if span > max(lengths):
            raise ValueError(
                f"a window takes past + gap + future = {span:,} symbols, but the longest trial has "
                f"{max(lengths):,}"
            )
        trial = np.repeat(np.arange(len(lengths)), lengths)
        starts = np.flatnonzero(trial[: len(trial) - span + 1] == trial[span - 1 :])

        def windows(name: str, offset: int, width: int) -> Factor:
            stream = as_frame(name, np.concatenate(trials[name]))
            symbols = code_variable(name, stream, len(stream))
            return joined([symbols.take(starts + offset + step) for step in range(width)])

        x, z = windows("symbols", 0, past), None if side is None else windows("side", 0, past)
        y = windows("symbols" if target is None else "target", past + gap, future)
        counts = Counts.of_factors(x, y, z, np.ones(len(starts), int), Labels())
        return cls.__new__(cls)._keep(replace(counts, groups=trial[starts], is_sequence=True))

    def _keep(self, counts: Counts) -> Self:
        self._counts, self._problem = counts, problem_of(counts)
        return self

    @property
    def problem(self) -> Problem:
        """Their table. Asking for it gives a `SamplingWarning` if chance explains much of it."""
        self._counts.warn()
        return self._problem

    def __len__(self) -> int:
        return len(self._counts.x)

    def __repr__(self) -> str:
        return f"Samples({len(self):,} rows of {self._problem!r})"


# Under a transformation only the table is left.
jax.tree_util.register_pytree_node(
    Samples, lambda samples: ((samples.problem,), None), lambda _, parts: parts[0]
)


def counts_of(name: str, given: Any) -> Counts:
    """Of `Samples`, or of a user's table, dense or sparse."""
    if isinstance(given, Samples | Counts):
        return given._counts if isinstance(given, Samples) else given
    if is_sparse(given):
        cells_of(name, given, 2, 3)  # It checks them.
    return Counts.of_table(given.tocoo() if is_sparse(given) else count_table(name, given, 2, 3)[0], Labels())


def _trials(name: str, stream: Any) -> list[Any]:
    if not hasattr(stream, "__len__") or not len(stream):
        raise ValueError(f"{name} must be a sequence of symbols, or a list of them")
    if getattr(stream, "ndim", 1) > 1:
        raise ValueError(
            f"{name} has shape {stream.shape}; give one stream, or a list with one for each trial"
        )
    is_several = isinstance(stream, list | tuple) and np.ndim(stream[0]) and not isinstance(stream[0], tuple)
    trials = stream if is_several else [stream]
    return [np.asarray(own) if hasattr(own, "dtype") else np.fromiter(own, object) for own in trials]
