"""Samples, with what a table forgets: their order and their groups."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import jax
import numpy as np

from ibjax.bottleneck.model.counts import BOTH_KINDS, Counts, code_variable, count_samples
from ibjax.bottleneck.model.labels import Labels, aligned
from ibjax.bottleneck.model.problem import Problem, problem_of
from ibjax.labelled.coding import Factor, as_frame, factor, joined
from ibjax.labelled.frames import count_table
from ibjax.numerics.checks import as_count
from ibjax.numerics.frames import is_pandas
from ibjax.tables.build import cells_of, is_sparse


class Samples:
    """n samples of x, y and z, as `Problem.from_samples` takes them. They stand wherever a problem does.

    `estimate` also uses `groups` [n], which marks samples that are not independent, such as one subject's.
    With `weight_kind="counts"` a row is that many samples; with "survey" it is one sample of that importance.
    By default fractions are survey weights and whole numbers are counts; but where many rows with whole
    weights share each cell, whatever needs the number of samples asks for the kind.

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
        weight_kind: str | None = None,
    ) -> None:
        self._keep(count_samples(x, y, z, sample_weight, groups, joint_y, task_weights, weight_kind))

    @classmethod
    def from_sequence(
        cls, symbols: Any, past: int, future: int = 1, *, target: Any = None, side: Any = None, gap: int = 0
    ) -> "Samples":
        """Windows of a stream: X is `past` symbols in a row, and Y the `future` that follow after `gap`.

        Y comes from the stream `target` if one is given, and Z is the stream `side` over the `past` steps
        just before Y. With `side=target`, I(X;Y|Z) is the transfer entropy at a delay of `gap` + 1. A list of
        streams is several trials. No window crosses two, or holds a masked or missing step. The columns of a
        data frame or of an [n, 2] array form one symbol. Pandas streams are matched by their index, and run
        in the order of its dates. Only the windows that occur get a place in the table.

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
        steps = [_in_step({name: trials[name][at] for name in trials}) for at, n in enumerate(lengths) if n]
        coded = {name: _symbols(name, [trial[name] for trial in steps]) for name in trials}
        trial = np.repeat(np.arange(len(lengths)), lengths)
        starts = np.flatnonzero(trial[: len(trial) - span + 1] == trial[span - 1 :])
        spans = [("symbols", 0, past), ("symbols" if target is None else "target", past + gap, future)]
        spans += [] if side is None else [("side", gap, past)]
        for name, offset, width in [*spans, ("symbols", past, gap)]:
            n_missing = np.r_[0, np.cumsum(coded[name].codes < 0)]
            starts = starts[n_missing[starts + offset + width] == n_missing[starts + offset]]
        if not len(starts):
            raise ValueError("every window holds a masked or missing step")
        x, y, *z = (_windows(coded[name], starts + offset, width) for name, offset, width in spans)
        counts = Counts.of_factors(x, y, z[0] if z else None, np.ones(len(starts), int), Labels())
        return cls.__new__(cls)._keep(replace(counts, groups=factor(trial[starts]).codes, is_sequence=True))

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


def counts_of(name: str, given: Any, advice: str = "") -> Counts:
    """Of `Samples` or of a user's table, if they tell their number of samples. `advice` ends a refusal."""
    if isinstance(given, Problem):
        raise ValueError(f"a Problem has forgotten its number of samples; give Samples, or counts{advice}")
    counts = given._counts if isinstance(given, Samples) else given
    if is_sparse(given):
        cells_of(name, given, 2, 3)  # It checks them.
    if not isinstance(counts, Counts):
        table = given.tocoo() if is_sparse(given) else count_table(name, given, 2, 3)[0]
        counts = Counts.of_table(table, Labels())
    if counts.weight_kind == "ambiguous":
        raise ValueError(f"many rows with whole weights share each cell, as in a survey; {BOTH_KINDS}")
    if counts.weight_kind == "law":
        raise ValueError(
            "the weights are not whole counts: they have fractions. Give whole-number counts of samples or, "
            f'if each row is one sample, weight_kind="survey" (on the command line, --weight-kind){advice}'
        )
    return counts


def _trials(name: str, stream: Any) -> list[Any]:
    if not hasattr(stream, "__len__") or not len(stream):
        raise ValueError(f"{name} must be a sequence of symbols, or a list of them")
    if getattr(stream, "ndim", 1) > 1 and stream.shape[1] > 2 and not hasattr(stream, "columns"):
        raise ValueError(
            f"{name} has shape {stream.shape}. If its rows are trials, give list({name}); if its columns are "
            f"channels that form one symbol, give pandas.DataFrame({name})"
        )
    is_several = isinstance(stream, list | tuple) and np.ndim(stream[0]) and not isinstance(stream[0], tuple)
    trials = stream if is_several else [stream]
    return [np.fromiter(own, object) if isinstance(own, Sequence) else own for own in trials]


def _in_step(streams: dict[str, Any]) -> dict[str, Any]:
    """One trial's streams as frames, with their steps matched and in the order of time."""
    import pandas as pd

    given = [own.index for own in streams.values() if is_pandas(own)] or [pd.RangeIndex(0)]
    frames = {name: as_frame(name, own) for name, own in zip(streams, aligned(**streams), strict=True)}
    if given[0].is_unique and given[0].inferred_type in ("datetime64", "date", "period", "timedelta64"):
        return {name: frame.take(given[0].argsort()) for name, frame in frames.items()}
    if not (given[0].is_monotonic_increasing or all(map(given[0].equals, given))):
        raise ValueError("the streams' indices are in different orders; sort each into the order of time")
    return frames


def _symbols(name: str, frames: list) -> Factor:
    """The trials end to end. A step is missing if any of its channels is."""
    import pandas as pd

    frame = pd.concat([own.set_axis(range(own.shape[1]), axis=1) for own in frames])
    codes, is_present = np.full(len(frame), -1), frame.notna().all(axis=1).to_numpy()
    if not is_present.any():
        raise ValueError(f"every step of {name} is masked or missing")
    codes[is_present], labels = code_variable(name, frame[is_present], is_present.sum())
    return Factor(codes, labels)


def _windows(symbols: Factor, starts: np.ndarray, width: int) -> Factor:
    windows = joined([symbols.take(starts + step) for step in range(width)])
    codes, used = factor(windows.codes)
    return Factor(codes, tuple(windows.labels[code] for code in used))
