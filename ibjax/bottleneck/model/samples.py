"""Samples, with what a table forgets: their order and their groups."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ibjax.bottleneck.model.counts import code_variable, count_samples
from ibjax.bottleneck.model.problem import Problem, problem_of
from ibjax.labelled.coding import as_frame
from ibjax.numerics.checks import as_count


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
        options = {"groups": groups, "joint_y": joint_y, "task_weights": task_weights}
        self._counts = count_samples(x, y, z, sample_weight, **options)
        self._problem = problem_of(self._counts)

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
                raise ValueError(
                    f"the streams' lengths differ: {name} has {others[:9]}, symbols has {lengths[:9]}"
                )
        if span > max(lengths):
            raise ValueError(
                f"a window takes past + gap + future = {span:,} symbols, but the longest trial has "
                f"{max(lengths):,}"
            )
        trial = np.repeat(np.arange(len(lengths)), lengths)
        starts = np.flatnonzero(trial[: len(trial) - span + 1] == trial[span - 1 :])
        x = _windows("symbols", trials, starts, past)
        y = _windows("symbols" if target is None else "target", trials, starts + past + gap, future)
        z = None if side is None else _windows("side", trials, starts, past)
        samples = cls(x, y, z, groups=trial[starts], joint_y=True)
        samples._counts = replace(samples._counts, is_sequence=True)
        return samples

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


def _trials(name: str, stream: Any) -> list[Any]:
    if not hasattr(stream, "__len__") or not len(stream):
        raise ValueError(f"{name} must be a sequence of symbols, or a list of them")
    if getattr(stream, "ndim", 1) > 1:
        raise ValueError(
            f"{name} has shape {stream.shape}; give one stream, or a list with one for each trial"
        )
    is_several = (
        isinstance(stream, list | tuple) and np.ndim(stream[0]) > 0 and not isinstance(stream[0], tuple)
    )
    trials = stream if is_several else [stream]
    return [
        np.asarray(own) if hasattr(own, "dtype") else np.fromiter(own, object, len(own)) for own in trials
    ]


def _windows(name: str, trials: dict[str, list], starts: np.ndarray, width: int) -> Any:
    import pandas as pd

    symbols = as_frame(name, np.concatenate(trials[name]))
    codes, labels = code_variable(name, symbols, len(symbols))
    kind = pd.CategoricalDtype(pd.Index(labels, dtype=object, tupleize_cols=False))
    steps = sliding_window_view(codes, width).T
    return pd.DataFrame(
        {at: pd.Categorical.from_codes(step[starts], dtype=kind) for at, step in enumerate(steps)}
    )
