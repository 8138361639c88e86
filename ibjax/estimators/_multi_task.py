"""Several tasks on categorical columns, through encoders that the tasks share."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from ibjax.bottleneck.model.evaluation import evaluate
from ibjax.estimators import _mixtures as mixtures
from ibjax.estimators import _naive_bayes as bayes
from ibjax.estimators._categorical import CategoricalEstimator
from ibjax.estimators._encoders import LEAST_PSEUDO, Tally, by_falling_mass, check_size, encoded_anew
from ibjax.estimators._inputs import as_seed, as_weights
from ibjax.estimators._labels import as_labels, compare, side_by_side
from ibjax.numerics.checks import as_numbers, require

BETAS = np.array([1, 1.5, 2, 3, 4.5, 7, 10, 15, 25, 50, 150])
LAMS = np.append(BETAS / (1 + BETAS), 1)
SMOOTHINGS = np.array([1, 0.3, 3, 0.1, 10, 0.01, 30, 100])
"""In order of preference, should they tie."""


class MultiTaskClassifier(ClassifierMixin, TransformerMixin, CategoricalEstimator):
    """Predicts several labels from categorical columns, pooling the values that the data cannot tell apart.

    Each column gets an encoder that all tasks share, and naive Bayes combines the columns. By default each
    value is trusted in proportion to its count, and cross-validation sets each task on its own. Given `lam`
    or `smoothing`, one λ serves all values and tasks: λ = 1 is `CategoricalNB`, with values merged only if
    their labels' frequencies are equal, and λ = 1/2 predicts the classes' frequencies.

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
        n_clusters_, lam_, smoothing_: the best settings for all tasks together. By default `lam_` is that of
            a value with the mean count, and `smoothing_` is the pseudo-count for each value and class.
        cv_results_: the values tried of each setting; "log_loss" in bits, with an axis for each in order;
            and "task_log_loss", with one more for the tasks. They are NaN if nothing was held out.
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

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "MultiTaskClassifier":
        """From categories [n, columns] and labels [n, tasks] or [n]. A weight counts as so many samples.

        A missing label (None or NaN) leaves that row out of that task. A missing input is a value of its own.
        """
        self._fit(X, y, sample_weight)
        return self

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> np.ndarray:
        """Fit, and encode each row from the other folds, so that its output does not hold its own labels."""
        samples, splits = self._fit(X, y, sample_weight)
        parts = [np.tile(prior, (samples.labels.shape[0], 1)) for prior in self._cluster_mass]
        pseudo = LEAST_PSEUDO if self._temperature is None else mixtures.PSEUDO_SAMPLES
        for train, held_out in splits:
            for at, tally in enumerate(samples.take(train).tallies()):
                # Scaled up to all the samples, so that the outputs are as sure as those of `transform`.
                tally = tally._replace(counts=tally.counts * samples.labels.sum() / (tally.counts.sum() or 1))
                exponents = self._exponents(samples, tally)
                encoder = encoded_anew(tally, self.encoders_[at], exponents, self._cluster_mass[at], pseudo)
                parts[at][held_out] = samples.inputs[at][held_out] @ encoder
        return np.hstack(parts)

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
        weights = as_weights(sample_weight, len(right))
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

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> tuple[bayes.TaskRows, list]:
        columns = self._columns(X, reset=True)
        tasks, rank = as_labels("y", y, len(columns[0]), allow_missing=True)
        samples = self._samples(columns, tasks, as_weights(sample_weight, len(columns[0])))
        splits = self._splits(tasks[0].codes, seed := as_seed(self.random_state))
        knows_counts = all(isinstance(value, str) and value == "auto" for value in (self.lam, self.smoothing))
        encoders = (self._fit_by_counts if knows_counts else self._fit_at_one_lam)(samples, splits, seed)
        self._keep(samples, encoders)
        self.classes_ = [task.classes for task in tasks] if rank == 2 else tasks[0].classes
        return samples, splits

    def _fit_by_counts(self, samples: bayes.TaskRows, splits: list, seed: int) -> list[np.ndarray]:
        powers = mixtures.POWERS[: None if len(samples.inputs) > 1 else 1]
        grid = mixtures.Settings(self._limits(samples, mixtures.CLUSTERS), power=powers)
        n_values = sum(group.shape[1] for group in samples.inputs)
        check_size(n_values, samples.task, mixtures.cells_a_row(grid, len(samples.task)))
        losses, counts = mixtures.cross_validate(
            samples, mixtures.fit_folds(samples, splits, grid, seed), grid
        )
        shrinkage = (self._record(grid, losses, counts) or (0, 0, 3))[2]
        # `transform` has only the clusters, so they are judged with no help from a value's own counts.
        alone = np.nan_to_num(self.cv_results_["log_loss"][:, :, -1].min(-1)).round(3)
        limit, heat = np.unravel_index(alone.argmin(), alone.shape) if counts.any() else (-1, -1)
        columns, say = mixtures.fit_columns(samples, grid, seed), mixtures.say_of(losses)
        self._evidence = [mixtures.chosen_evidence(column, grid, say) for column in columns]
        self._temperature = grid.temperature[heat]
        beta = self._temperature * np.mean(
            [column.tally.counts.sum() / column.tally.counts.any(1).sum() for column in columns]
        )
        self.n_clusters_, self.lam_ = int(grid.n_clusters[limit]), float(beta / (1 + beta))
        self.smoothing_ = float(grid.shrinkage[shrinkage] * len(counts) / len(samples.task))
        return [column.encoders[limit][heat].T[column.row] for column in columns]

    def _fit_at_one_lam(self, samples: bayes.TaskRows, splits: list, seed: int) -> list[np.ndarray]:
        lams = _candidates("lam", self.lam, LAMS)
        require("lam", lams, (lams >= 0) & (lams <= 1), "λ must lie in [0, 1]")
        smoothings = _candidates("smoothing", self.smoothing, SMOOTHINGS)
        require("smoothing", smoothings, (smoothings > 0) & (smoothings < np.inf), "it must be above 0")
        # The widest must be able to tell all the classes apart.
        limits = self._limits(samples, np.array([4, 8, max(32, 2 * len(samples.task))]))
        sizes, grid = (
            np.array([group.shape[1] for group in samples.inputs]),
            bayes.Grid(limits, lams, smoothings),
        )
        cells = len(lams) * sum(sizes @ np.minimum(sizes, limit) for limit in limits)
        check_size(sizes.sum(), samples.task, cells // sizes.sum())
        held_out = bayes.cross_validate(samples, splits if max(grid.shape) > 1 else (), grid, seed)
        # With nothing held out, there is no ground for compressing.
        limit, point, index = self._record(grid, *held_out) or (-1, int(lams.argmax()), 0)
        self.n_clusters_, self._temperature = int(limits[limit]), None
        self.lam_, self.smoothing_ = float(lams[point]), float(smoothings[index])
        # The whole sweep again, since it is compiled already.
        sweeps, tallies = bayes.fit_encoders(samples, limits[[limit]], lams, seed)[0], samples.tallies()
        encoders = [sweep.encoder[point].astype(float) for sweep in sweeps]
        pairs = zip(tallies, map(bayes.merge_duplicates, encoders, tallies), strict=True)
        # An unseen value has the code −1, and so takes the last row.
        self._evidence = [
            np.pad(bayes.evidence(*pair, smoothings[[index]])[0], [(0, 1), (0, 0)]) for pair in pairs
        ]
        return encoders

    def _limits(self, samples: bayes.TaskRows, default: np.ndarray) -> np.ndarray:
        limits = _candidates("n_clusters", self.n_clusters, default)
        require(
            "n_clusters",
            limits,
            (limits >= 1) & (limits.round() == limits),
            "it must be an integer, 1 or more",
        )
        most = max(np.count_nonzero(tally.counts.any(1)) for tally in samples.tallies())
        return np.unique(np.minimum(limits, most).astype(int))

    def _record(self, grid: Any, losses: np.ndarray, counts: np.ndarray) -> tuple[int, ...] | None:
        """Sets `cv_results_`. Returns the best settings for all tasks together, if anything was held out."""
        by_task = losses / np.where(counts > 0, counts * np.log(2), np.nan)
        weights = self._weights(len(counts)) * (counts > 0)
        loss = np.nan_to_num(by_task) @ weights / (weights.sum() or np.nan)
        self.cv_results_ = {**grid._asdict(), "log_loss": loss, "task_log_loss": by_task}
        return (
            tuple(map(int, np.unravel_index(loss.round(9).argmin(), loss.shape))) if weights.any() else None
        )

    def _exponents(self, samples: bayes.TaskRows, tally: Tally) -> np.ndarray:
        if self._temperature is not None:
            return (
                self._temperature
                * tally.counts
                * (samples.task_weights * len(samples.task_weights))[samples.task]
            )
        weighed = tally.counts * samples.label_weights()
        return (
            self.lam_ / max(1 - self.lam_, 1e-6) * weighed / np.maximum(weighed.sum(1, keepdims=True), 1e-300)
        )

    def _keep(self, samples: bayes.TaskRows, encoders: list[np.ndarray]) -> None:
        tallies, weights, figures = samples.tallies(), samples.label_weights(), []
        self.encoders_, self._cluster_mass = [], []
        for tally, encoder in zip(tallies, encoders, strict=True):
            mass = tally.counts @ weights
            encoder = by_falling_mass(bayes.merge_duplicates(encoder, tally), mass)
            self._cluster_mass.append(mass @ encoder / mass.sum())
            self.encoders_.append(
                np.where(tally.counts.any(1, keepdims=True), encoder, self._cluster_mass[-1])
            )
            found = evaluate(tally._replace(counts=tally.counts * weights).table(), encoder)
            figures.append((float(found.rate), float(found.relevance)))
        self.rates_, self.relevances_ = np.array(figures).T
        self._prior, self._task = bayes.class_prior(tallies[0]), samples.task

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


def _candidates(name: str, value: Any, default: np.ndarray) -> np.ndarray:
    if isinstance(value, str) and value == "auto":
        return default.copy()
    return as_numbers(name, value, 0, 1).astype(float).reshape(-1)
