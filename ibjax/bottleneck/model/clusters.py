"""One solution's clusters by name, as its data frames, its picture and the commands give them."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any, Self

import numpy as np

from ibjax.bottleneck.model.labels import Labels
from ibjax.labelled.text import as_text

LEAST_SHOWN = 0.005
"""A smaller chance would be printed as 0%."""
_DEAD = 1e-9
"""A local solver leaves an unused cluster a trace of each row, below its tolerance."""


@dataclass(frozen=True, eq=False)
class NamedClusters:
    """In NumPy arrays, with a label for every index."""

    encoder: np.ndarray
    decoder: np.ndarray
    """[U, Z, Y]. Z is task by side, with the task varying slowest."""
    mass: np.ndarray
    row_mass: np.ndarray
    """p(x); NaN if a saved file did not hold it."""
    labels: Labels
    x: tuple[Hashable, ...]
    y: tuple[Hashable, ...]
    tasks: tuple[Hashable, ...]
    """The names of several tasks, or () for one."""
    sides: tuple[Hashable, ...]
    """The labels of the side information, or () for none."""

    @classmethod
    def of(cls, solution: Any) -> Self:
        if solution.lam.ndim:
            raise ValueError(f"this is a sweep of {solution.lam.size} points; index it first, as in curve[0]")
        encoder, decoder, labels = np.asarray(solution.encoder), np.asarray(solution.decoder), solution.labels
        if not np.isfinite(encoder).all():
            raise ValueError("the solution has no encoder, since its solve failed")
        sides = labels.z or tuple(range(decoder.shape[1]) if decoder.ndim == 3 else ())
        tasks = labels.y_names if len(labels.y_names) > 1 else ()
        tasks = tasks if tasks and sides and len(sides) % len(tasks) == 0 else ()
        if tasks:
            sides = tuple(pair[1] for pair in sides[: len(sides) // len(tasks)] if isinstance(pair, tuple))
        x, y = labels.x or tuple(range(len(encoder))), labels.y or tuple(range(decoder.shape[-1]))
        masses = np.asarray(solution.cluster_mass), np.asarray(solution._masses_of_rows())
        decoder = decoder.reshape(len(decoder), -1, len(y))
        return cls(encoder, decoder, *masses, labels, x, y, tasks, sides)

    @cached_property
    def live(self) -> list[int]:
        return np.flatnonzero((self.mass > 0) & (self.encoder.max(0) > _DEAD)).tolist()

    @cached_property
    def likeliest(self) -> np.ndarray:
        """[X]: each row's cluster."""
        return self.encoder.argmax(1)

    def members(self, cluster: int) -> tuple[np.ndarray, np.ndarray]:
        """The rows whose likeliest cluster it is, and the others with a fair chance; each heaviest first."""
        chances, is_own = self.encoder[:, cluster], self.likeliest == cluster
        rows = np.flatnonzero((is_own | (chances >= LEAST_SHOWN)) & (self.row_mass != 0))
        # Rounded, so that rows that weigh the same keep their order.
        weights = np.log(chances[rows] * np.nan_to_num(self.row_mass[rows].astype(float), nan=1)).round(5)
        rows = rows[np.argsort(-weights, kind="stable")]
        return rows[is_own[rows]], rows[~is_own[rows]]

    def contexts(self) -> list[tuple[str | None, ...]]:
        """The task and the side information of each z, as text; None where there is none."""
        parts: list[list] = [[*map(as_text, labels)] for labels in (self.tasks, self.sides)]
        return list(product(*(part or [None] for part in parts)))

    def predictions(self, cluster: int) -> list[tuple[str, Hashable, float]]:
        """For each z: its text, the likeliest label, and that label's probability."""
        return [
            (" / ".join(part for part in context if part is not None), self.y[law.argmax()], float(law.max()))
            for context, law in zip(self.contexts(), self.decoder[cluster], strict=True)
        ]

    def frame_of_members(self) -> Any:
        import pandas as pd

        index, names = pd.Index(list(self.x), tupleize_cols=False), self.labels.x_names
        if all(isinstance(label, tuple) and len(label) == len(self.x[0]) > 1 for label in self.x):  # type: ignore[arg-type]
            index = pd.MultiIndex.from_tuples(self.x)
        columns = {"mass": self.row_mass, "cluster": self.likeliest, "probability": self.encoder.max(1)}
        return pd.DataFrame(columns, index.set_names(names) if len(names) == index.nlevels else index)

    def frame_of_clusters(self, top: int | None) -> Any:
        import pandas as pd

        def row(cluster: int) -> list:
            own, others = self.members(cluster)
            members = [self.x[at] for at in (own if len(own) else others)[:top]]
            predicted = (part for _, *parts in self.predictions(cluster) for part in parts)
            return [float(self.mass[cluster]), members, *predicted]

        ends = [context and f"_{context}" for context, _, _ in self.predictions(0)]
        columns = ["mass", "members", *(name + end for end in ends for name in ("prediction", "probability"))]
        return pd.DataFrame(map(row, self.live), pd.Index(self.live, name="cluster"), columns)
