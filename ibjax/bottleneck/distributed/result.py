"""What `distributed_bottleneck` returns."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, Self

import numpy as np

from ibjax.bottleneck.distributed.rows import Column
from ibjax.bottleneck.model.counts import code_variable
from ibjax.bottleneck.model.labels import aligned, matched
from ibjax.labelled.coding import as_frame
from ibjax.labelled.text import listing
from ibjax.numerics.frames import as_pandas
from ibjax.numerics.safe import normalise
from ibjax.numerics.status import Status

BLOCK_ENTRIES = 2**20
"""The most P(u|row) that a prediction holds at once."""
STRENGTHS = (1, 4, 16, 64)
"""The numbers of samples that smoothing may add to a cell."""
_FIGURES = ("lam", "beta", "rate", "relevance", "objective", "held_out_relevance", "converged")


def smoothed_decoder(counts: np.ndarray, possible: np.ndarray) -> np.ndarray:
    """d(y|z, u) [Z, Y, U] from counts [Z, Y, K₁, …, Kₘ], where each y that is `possible` [Z, Y] has a chance.

    Most cells hold few samples, so they are drawn towards the model in which the columns' log-odds add up.
    That is fitted by iterative scaling, and the strength is the one under which the counts are likeliest.
    """
    from scipy.special import gammaln

    axes, sizes = set(range(2, counts.ndim)), counts.sum(1, keepdims=True)
    flat = np.expand_dims(possible, tuple(axes))
    prior: Any = normalise(counts.sum(tuple(axes), keepdims=True) + normalise(flat * 1.0, 1), 1)
    additive = prior
    for axis in [*axes] * 10:
        seen, fitted = (own.sum(tuple(axes - {axis}), keepdims=True) for own in (counts, sizes * additive))
        additive = normalise(additive * (seen + prior + 1e-30) / (fitted + prior + 1e-30), 1)

    def evidence(strength: float) -> float:
        extra = strength * additive + 1e-30
        return (gammaln(counts + extra) - gammaln(extra)).sum() - (
            gammaln(sizes + strength) - gammaln(strength)
        ).sum()

    decoder = normalise(counts + max(STRENGTHS, key=evidence) * additive + 0.1 * prior, 1)
    return np.reshape(decoder, (*possible.shape, -1))


def mean_over_clusters(encoders: dict, levels: Any, values: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Σᵤ P(u|row i)·values[places[i], ..., u], for rows with these `levels` [columns, n]."""
    means, step = [], max(BLOCK_ENTRIES // values[0].size, 1)
    for start in range(0, len(places), step):
        chances = np.ones((len(own := places[start : start + step]), 1))
        for at, encoder in encoders.items():
            factor = encoder.T[levels[at][start : start + step]]
            chances = (chances[:, :, None] * factor[:, None]).reshape(len(own), -1)
        means.append(np.einsum("nu,n...u->n...", chances, values[own]))
    return np.concatenate(means)


@dataclass(frozen=True, eq=False, repr=False)
class DistributedSolution:
    """An encoder for each column, and its figures in bits, as NumPy values.

    A path has a length and can be indexed. There every figure has a leading axis, and `encoders`,
    `clusters` and `predict_proba` need one point, such as `best`.
    """

    lam: Any
    beta: Any
    rates: Any
    """[columns]: I(Xⱼ;Uⱼ|Z), which is 0 for a column that is off."""
    relevance: Any
    """I(Y;U₁…Uₘ|Z) on the rows that were fitted, which is too high for new ones."""
    status: Any
    """A `Status`. TOO_FEW_CLUSTERS says that the decoder reached its limit."""
    held_out_relevance: Any
    """What the encoders keep on rows that they have not seen; None unless the path was cross-validated."""
    classes: tuple
    """The labels of y, in the order of `predict_proba`."""
    _models: Any
    """For each point: the encoders [K, X + 1], whose last column serves unseen levels, and the decoder."""
    _columns: Sequence[Column]
    _tasks: tuple
    _sides: tuple | None
    best_index: int | None
    """The place of `best` in a cross-validated path."""

    @property
    def columns(self) -> tuple[Hashable, ...]:
        """The names of the columns, in the order of `rates`."""
        return tuple(column.name for column in self._columns)

    @property
    def rate(self) -> Any:
        return self.rates.sum(-1)

    @property
    def objective(self) -> Any:
        return self.lam * self.relevance - self.rate / (1 + self.beta)

    @property
    def converged(self) -> Any:
        return self.status == Status.SUCCESS

    @property
    def best(self) -> Self:
        """The point of least rate that predicts held-out rows within a standard error of the best one."""
        if self.best_index is None:
            raise ValueError("only a whole cross-validated path has a best point; give no lam or beta")
        return self[self.best_index]

    def __bool__(self) -> bool:
        return True

    def __len__(self) -> int:
        return len(self.lam)

    def __getitem__(self, index: Any) -> Self:
        names = ("lam", "beta", "rates", "relevance", "status", "held_out_relevance", "_models")
        parts = {name: own[index] for name in names if (own := getattr(self, name)) is not None}
        return replace(self, **parts, best_index=None)

    def __iter__(self) -> Iterator[Self]:
        return (self[index] for index in range(len(self)))

    def __repr__(self) -> str:
        frame = self.to_frame()
        return f"DistributedSolution, in bits:\n{frame.loc[:, frame.any()].to_string(float_format='%.4f')}"

    def _model(self) -> tuple[dict, np.ndarray]:
        if np.ndim(self.lam):
            raise ValueError("this is a path; take one of its points first, as in path.best or path[0]")
        return self._models

    @property
    def encoders(self) -> dict:
        """For each column, by name, a frame of P(u|level) with a row for each level."""
        import pandas as pd

        encoders, frames = self._model()[0], {}
        for at, (name, levels, *_) in enumerate(self._columns):
            index = pd.Index(levels, object, name=name, tupleize_cols=False)
            frames[name] = pd.DataFrame(
                encoders[at].T[:-1] if at in encoders else 1.0, index, None if at in encoders else [0]
            )
        return frames

    def clusters(self) -> dict:
        """For each column that is on, the levels that favour each cluster. Adjacent bins form one range."""
        found: dict = {}
        for at, encoder in self._model()[0].items():
            (name, levels, edges, _), members = self._columns[at], dict[int, list]()
            # Against the cluster's own share, since a soft encoder leaves the largest likeliest everywhere.
            likeliest = (encoder[:, :-1] - encoder[:, -1:]).argmax(0)
            kinds = zip(likeliest, [edges is not None and own is not None for own in levels], strict=True)
            for (cluster, is_bin), pairs in groupby(zip(kinds, levels, strict=True), lambda own: own[0]):
                run = [level for _, level in pairs]
                joined = [f"{run[0].split(', ')[0]}, {run[-1].split(', ')[1]}"] if is_bin else run
                members.setdefault(cluster, []).extend(joined)
            found[name] = list(members.values())
        return found

    def predict_proba(self, x: Any, z: Any = None) -> np.ndarray:
        """p(y|x, z) as [n, classes], or [n, tasks, classes]. A level that is new tells nothing."""
        (encoders, decoder), (x, z) = self._model(), aligned(x=as_pandas(x), z=as_pandas(z))
        frame = as_frame("x", x)
        if hasattr(x, "columns") and frame.columns.is_unique and set(self.columns) <= set(frame.columns):
            frame = frame[list(self.columns)]
        if (frame := matched("x", frame, self.columns, "the fitted x", 1)).shape[1] != len(self.columns):
            raise ValueError(f"x has {frame.shape[1]} columns, but {len(self.columns)} were fitted")
        if (z is None) != (self._sides is None):
            raise ValueError("give z if it was fitted with z, and only then")
        sides = np.zeros(len(frame), int)
        if self._sides is not None:
            given = code_variable("z", as_frame("z", z), np.inf)
            if len(sides := given.codes_in(self._sides)) != len(frame) or sides.min() < 0:
                raise ValueError(f"z needs a value for each row of x, out of {listing(self._sides, 9)}")
        levels = {at: self._columns[at].codes(frame.iloc[:, at]) for at in encoders}
        by_task = decoder.reshape(len(self._tasks) or 1, -1, *decoder.shape[1:]).swapaxes(0, 1)
        return mean_over_clusters(encoders, levels, by_task if self._tasks else by_task[:, 0], sides)

    def to_frame(self) -> Any:
        """A row for each point: its figures, and each column's rate as `rate(NAME)`."""
        import pandas as pd

        figures = {name: np.atleast_1d(own) for name in _FIGURES if (own := getattr(self, name)) is not None}
        names = (f"rate({name})" for name in self.columns)
        return pd.DataFrame(figures | dict(zip(names, np.atleast_2d(self.rates).T, strict=True)))
