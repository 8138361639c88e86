"""Several tasks on categorical columns, through encoders that the tasks share."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.model_selection import KFold, check_cv
from sklearn.utils.validation import _check_feature_names_in, check_is_fitted, validate_data

from ibjax.estimators import _naive_bayes as bayes
from ibjax.estimators._categories import code_group, column_groups, look_up
from ibjax.estimators._encoders import by_falling_mass, check_size
from ibjax.estimators._inputs import as_seed
from ibjax.estimators._labels import as_columns, as_labels, compare, side_by_side
from ibjax.numerics.checks import as_count, as_masses, as_numbers, require

BETAS = np.array([1, 1.5, 2, 3, 4.5, 7, 10, 15, 25, 50, 150])
LAMS = np.append(BETAS / (1 + BETAS), 1)
SMOOTHINGS = np.array([1, 0.3, 3, 0.1, 10, 0.01, 30, 100])
"""In order of preference, should they tie."""


class MultiTaskClassifier(ClassifierMixin, TransformerMixin, BaseEstimator):
    """Predicts several labels from categorical columns, merging the values that the data cannot tell apart.

    Each column gets an encoder that all tasks share, and naive Bayes combines the columns. At λ = 1 this is
    `CategoricalNB`, with values merged only if their labels' frequencies are equal; at λ = 1/2 it predicts
    the classes' frequencies. Cross-validation picks λ by log-loss.

    Args:
        lam: λ in [0, 1], a list of values to choose from, or "auto".
        smoothing: the pseudo-count for each value and class, a list to choose from, or "auto".
        groups: lists of columns, by name or position, to encode together because they interact.
        n_clusters: the most clusters for one column or group, a list to choose from, or "auto".
        task_weights: [tasks], for the encoders, the choice of λ and `score`. Equal by default.
        cv: a number of shuffled folds, or a scikit-learn splitter or list of splits.
        random_state: for the folds, and for the start of a column with more values than `n_clusters`.

    Attributes:
        classes_: a list with an array for each task; one array if y was [n].
        n_clusters_, lam_, smoothing_: the settings chosen.
        cv_results_: "n_clusters" [C], "lam" [L], "smoothing" [S], and "log_loss" [C, L, S] in bits, which is
            NaN if there was nothing to choose or to hold out.
        groups_, categories_, encoders_: each group's column positions, values [X] and P(u|x) [X, U].
        rates_, relevances_: [groups], I(X;U|task) and I(Y;U|task) on the training data, in bits.

    >>> X = [["sun", "calm"], ["sun", "wind"], ["rain", "calm"], ["rain", "wind"]] * 5
    >>> y = [["walk", "no"], ["walk", "yes"], ["read", "no"], ["read", None]] * 5
    >>> MultiTaskClassifier(random_state=0).fit(X, y).predict([["rain", "calm"], ["sun", "wind"]]).tolist()
    [['read', 'no'], ['walk', 'yes']]
    """

    def __init__(
        self,
        lam: Any = "auto",
        *,
        smoothing: Any = "auto",
        groups: Any = None,
        n_clusters: Any = "auto",
        task_weights: Any = None,
        cv: Any = 5,
        random_state: Any = None,
    ) -> None:
        self.lam = lam
        self.smoothing = smoothing
        self.groups = groups
        self.n_clusters = n_clusters
        self.task_weights = task_weights
        self.cv = cv
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> "MultiTaskClassifier":
        """From categories [n, columns] and labels [n, tasks] or [n].

        A missing label (None or NaN) leaves that row out of that task. A missing input is a value of its own.
        """
        columns = self._columns(X, reset=True)
        tasks, rank = as_labels("y", y, len(columns[0]), allow_missing=True)
        for index, task in enumerate(tasks):
            if not len(task.classes):
                raise ValueError(f"column {index} of y has no label: every entry is missing (None or NaN)")
        self.groups_ = column_groups(self.groups, getattr(self, "feature_names_in_", ()), len(columns))
        codes, categories = zip(
            *(code_group([columns[i] for i in group]) for group in self.groups_), strict=True
        )
        samples = bayes.Samples.of(codes, [task.codes for task in tasks], self._weights(len(tasks)))
        grid, seed = self._grid(samples), as_seed(self.random_state)
        splits = self._splits(tasks[0].codes, seed) if max(grid.shape) > 1 else ()
        loss = bayes.cross_validate(samples, splits, grid, seed)
        self.cv_results_ = {**grid._asdict(), "log_loss": loss}
        best: Any = np.unravel_index(loss.round(9).argmin(), loss.shape)
        # With nothing held out, there is no ground for compressing.
        limit, point, index = (-1, int(grid.lam.argmax()), 0) if np.isnan(loss).all() else best
        self.n_clusters_ = int(grid.n_clusters[limit])
        self.lam_, self.smoothing_ = float(grid.lam[point]), float(grid.smoothing[index])
        # The whole sweep again, since it is compiled already.
        self._keep(samples, bayes.fit_encoders(samples, grid.n_clusters[[limit]], grid.lam, seed)[0], point)
        self.categories_ = list(categories)
        self.classes_ = [task.classes for task in tasks] if rank == 2 else tasks[0].classes
        return self

    def predict_proba(self, X: Any) -> Any:
        """A list with [n, classes] for each task, or one array if y was [n]. An unseen value says nothing."""
        codes = self._codes(X)
        total = sum(evidence[code] for evidence, code in zip(self._evidence, codes, strict=True))
        joined = np.exp(bayes.log_probabilities(self._prior, np.asarray(total), self._task))
        tasks = [joined[:, self._task == task] for task in range(self._task[-1] + 1)]
        return tasks if isinstance(self.classes_, list) else tasks[0]

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest label of each task, [n, tasks]; or [n] if y was."""
        found = self.predict_proba(X)
        if not isinstance(self.classes_, list):
            return self.classes_[found.argmax(1)]
        return side_by_side([names[part.argmax(1)] for names, part in zip(self.classes_, found, strict=True)])

    def transform(self, X: Any) -> np.ndarray:
        """P(u|x) of every group, side by side: [n, clusters in all]. An unseen value gets the prior q(u)."""
        codes = self._codes(X)
        parts = zip(self.encoders_, self._cluster_mass, codes, strict=True)
        return np.hstack([np.vstack([encoder, prior])[code] for encoder, prior, code in parts])

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The tasks' mean accuracy. A missing label is skipped, and one that `fit` never saw is wrong."""
        right, known = compare(y, self.predict(X))
        weights = (
            np.ones(len(right)) if sample_weight is None else as_masses("sample_weight", sample_weight, 1)
        )
        totals = weights @ known
        task_weights = self._weights(len(totals)) * (totals > 0)
        if not task_weights.any():
            raise ValueError("y has no label to score")
        return float(np.average(weights @ right / np.where(totals > 0, totals, 1), weights=task_weights))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of `transform`'s columns, such as "colour_0" or "size+shape_1"."""
        check_is_fitted(self, "classes_")
        parts = zip(self._group_names(input_features), self.encoders_, strict=True)
        return np.array([f"{name}_{u}" for name, encoder in parts for u in range(encoder.shape[1])], object)

    def _group_names(self, input_features: Any = None) -> list[str]:
        names = _check_feature_names_in(self, input_features)
        return ["+".join(names[list(group)]) for group in self.groups_]

    def _columns(self, X: Any, reset: bool) -> list[np.ndarray]:
        columns, _ = as_columns("X", X, allow_1d=False)
        validate_data(self, X, reset=reset, skip_check_array=True)
        return columns

    def _codes(self, X: Any) -> list[np.ndarray]:
        check_is_fitted(self, "classes_")
        columns = self._columns(X, reset=False)
        parts = zip(self.groups_, self.categories_, self._group_names(), strict=True)
        return [look_up([columns[i] for i in group], categories, name) for group, categories, name in parts]

    def _weights(self, n_tasks: int) -> np.ndarray:
        weights = (
            np.ones(n_tasks) if self.task_weights is None else as_masses("task_weights", self.task_weights, 1)
        )
        if len(weights) != n_tasks or not weights.any():
            raise ValueError(f"task_weights needs one weight for each of the {n_tasks} tasks, not all zero")
        return weights / weights.sum()

    def _grid(self, samples: bayes.Samples) -> bayes.Grid:
        lams = _candidates("lam", self.lam, LAMS)
        require("lam", lams, (lams >= 0) & (lams <= 1), "λ must lie in [0, 1]")
        smoothings = _candidates("smoothing", self.smoothing, SMOOTHINGS)
        require("smoothing", smoothings, (smoothings > 0) & (smoothings < np.inf), "it must be above 0")
        # The widest must be able to tell all the classes apart.
        limits = _candidates("n_clusters", self.n_clusters, np.array([4, 8, max(32, 2 * len(samples.task))]))
        require(
            "n_clusters",
            limits,
            (limits >= 1) & (limits.round() == limits),
            "it must be an integer, 1 or more",
        )
        sizes = np.array([group.shape[1] for group in samples.inputs])
        limits = np.unique(np.minimum(limits, sizes.max()).astype(int))
        cells = len(lams) * sum(sizes @ np.minimum(sizes, limit) for limit in limits)
        check_size(sizes.sum(), samples.task, cells // sizes.sum())
        return bayes.Grid(limits, lams, smoothings)

    def _splits(self, first_task: np.ndarray, seed: int) -> Any:
        if not isinstance(self.cv, Integral):
            return check_cv(self.cv).split(first_task, first_task)
        n_folds = min(as_count("cv", self.cv, 2), len(first_task))
        return KFold(n_folds, shuffle=True, random_state=seed).split(first_task) if n_folds > 1 else ()

    def _keep(self, samples: bayes.Samples, sweeps: list[Any], point: int) -> None:
        tallies, weights = samples.tallies(), samples.label_weights()
        self.encoders_, self._cluster_mass, self._evidence = [], [], []
        for tally, sweep in zip(tallies, sweeps, strict=True):
            mass = tally.counts @ weights
            encoder = by_falling_mass(bayes.merge_duplicates(sweep.encoder[point].astype(float), tally), mass)
            self.encoders_.append(encoder)
            self._cluster_mass.append(mass @ encoder / mass.sum())
            # An unseen value has the code −1, and so takes the last row.
            evidence = bayes.evidence(tally, encoder, np.array([self.smoothing_]))[0]
            self._evidence.append(np.pad(evidence, [(0, 1), (0, 0)]))
        self.rates_, self.relevances_ = np.array(
            [(sweep.rate[point], sweep.relevance[point]) for sweep in sweeps]
        ).T
        self._prior, self._task = bayes.class_prior(tallies[0]), samples.task

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.allow_nan = True
        tags.target_tags.multi_output = tags.classifier_tags.multi_label = True
        return tags


def _candidates(name: str, value: Any, default: np.ndarray) -> np.ndarray:
    if isinstance(value, str) and value == "auto":
        return default.copy()
    return as_numbers(name, value, 0, 1).astype(float).reshape(-1)
