"""Several tasks on categorical columns, through encoders that the tasks share."""

from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, TransformerMixin

from ibjax.bottleneck.model import merging
from ibjax.bottleneck.model.evaluation import evaluate
from ibjax.estimators import _naive_bayes as bayes
from ibjax.estimators._categorical import CategoricalEstimator
from ibjax.estimators._encoders import by_falling_mass, direct_exponents, one_hot, reencode
from ibjax.estimators._inputs import as_classes, is_auto, named
from ibjax.estimators._scoring import by_task, mean_over_tasks, true_classes
from ibjax.numerics.checks import as_numbers, require
from ibjax.numerics.frames import as_pandas

BETAS = np.array([1, 1.5, 2, 3, 4.5, 7, 10, 15, 25, 50, 150])
"""Nothing is kept at the first. The rate follows log β, so they are about evenly spaced in it."""
SMOOTHINGS = np.array([1, 0.3, 3, 0.1, 10, 0.01, 30, 100])
"""In order of preference, should they tie."""
POWERS = np.array([1, 0.75, 0.5, 0.3])
"""On the evidence of several columns together, which naive Bayes overstates where they repeat each other."""


@dataclass(eq=False, repr=False)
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

    lam: Any = "auto"
    _: KW_ONLY
    smoothing: Any = "auto"
    groups: Any = None
    n_clusters: Any = "auto"
    task_weights: Any = None
    cv: Any = 5
    random_state: Any = None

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
        for train, held_out in splits:
            for at, tally in enumerate(samples.take(train).tallies()):
                # Scaled up to all the samples, so that the outputs are as sure as those of `transform`.
                tally = tally._replace(counts=tally.counts * samples.labels.sum() / (tally.counts.sum() or 1))
                step = partial(reencode, tally, self.encoders_[at], prior=self._cluster_mass[at])
                if self._temperature is None:
                    encoder = step(direct_exponents(tally.counts * samples.label_weights(), self.lam_))
                else:
                    weights = samples.task_weights[samples.task] * len(samples.task_weights)
                    encoder = step(self._temperature * tally.counts * weights, pseudo=bayes.PSEUDO_SAMPLES)
                parts[at][held_out] = samples.inputs[at][held_out] @ encoder
        return np.hstack(parts)

    def predict_proba(self, X: Any) -> Any:
        """A list with [n, classes] for each task, or one array if y was [n]. An unseen value says nothing."""
        total: Any = sum(own[codes] for codes, own in zip(self._codes(X), self._evidence, strict=True))
        joined = np.exp(bayes.log_probabilities(self._prior, total, self._task))
        tasks = [joined[:, self._task == task] for task in range(self._task[-1] + 1)]
        return tasks if isinstance(self.classes_, list) else tasks[0]

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest label of each task, [n, tasks]; or [n] if y was."""
        best = [chances.argmax(1) for chances in by_task(self.predict_proba(X))]
        return named(self.classes_, best) if isinstance(self.classes_, list) else self.classes_[best[0]]

    def transform(self, X: Any) -> np.ndarray:
        """P(u|x) of every group, side by side: [n, clusters in all]. An unseen value gets the prior q(u)."""
        parts = zip(self._codes(X), self.encoders_, self._cluster_mass, strict=True)
        return np.hstack([np.vstack([encoder, prior])[codes] for codes, encoder, prior in parts])

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The tasks' mean accuracy. A missing label is skipped, and one that `fit` never saw is wrong."""
        best = np.array([chances.argmax(1) for chances in by_task(self.predict_proba(X))])
        truth, weights = true_classes(self, y, best.shape[1], sample_weight)
        return mean_over_tasks(truth == best, weights, self._weights(len(best)))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of `transform`'s columns, such as "colour_0" or "size+shape_1"."""
        parts = zip(self._group_names(input_features), self.encoders_, strict=True)
        return np.array([f"{name}_{u}" for name, encoder in parts for u in range(encoder.shape[1])], object)

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> tuple[bayes.TaskRows, list]:
        samples, tasks, splits, seed = self._read(X, y, sample_weight, lambda column, _: as_classes(column))
        grid = self._grid(samples)
        fit = partial(bayes.SharedTradeoff if "lam" in grid else bayes.Mixtures, grid=grid, seed=seed)
        folds = bayes.fit_folds(fit, samples, splits if max(map(len, grid.values())) > 1 else [])
        models: list = [fit(tally, samples) for tally in samples.tallies()]
        limit, point, evidence = self._choose(models, grid, *bayes.cross_validate(samples, folds, grid))
        self.n_clusters_ = int(grid["n_clusters"][limit])
        # An unseen value has the code −1, and so takes the last row.
        self._evidence = [np.pad(own, [(0, 1), (0, 0)]) for own in evidence]
        self._keep(samples, [model.encoders[limit][point][model.row] for model in models])
        has_tasks = np.asarray(as_pandas(y), object).ndim == 2
        self.classes_ = [task.labels for task in tasks] if has_tasks else tasks[0].labels
        return samples, splits

    def _grid(self, samples: bayes.TaskRows) -> dict:
        if is_auto(self.lam) and is_auto(self.smoothing):
            grid = bayes.MIXTURE_GRID | {"power": POWERS[: None if len(samples.inputs) > 1 else 1]}
        else:
            lams = _candidates("lam", self.lam, np.append(BETAS / (1 + BETAS), 1))
            require("lam", lams, (lams >= 0) & (lams <= 1), "λ must lie in [0, 1]")
            amounts = _candidates("smoothing", self.smoothing, SMOOTHINGS)
            require("smoothing", amounts, (amounts > 0) & (amounts < np.inf), "it must be above 0")
            # The widest must be able to tell all the classes apart.
            limits = np.array([4, 8, max(32, 2 * len(samples.task))])
            grid = {"n_clusters": limits, "lam": lams, "smoothing": amounts}
        limits = _candidates("n_clusters", self.n_clusters, grid["n_clusters"])
        require("n_clusters", limits, limits == limits.round().clip(1), "it must be an integer, 1 or more")
        most = max(np.count_nonzero(tally.counts.any(1)) for tally in samples.tallies())
        return grid | {"n_clusters": np.unique(np.minimum(limits, most).astype(int))}

    def _choose(self, models: list, grid: dict, losses: np.ndarray, counts: np.ndarray) -> tuple:
        """Records the losses. Returns the places of the encoders' two settings, and each group's evidence."""
        task_loss = losses / np.where(counts > 0, counts * np.log(2), np.nan)
        weights = self._weights(len(counts)) * (counts > 0)
        loss = np.nan_to_num(task_loss) @ weights / (weights.sum() or np.nan)
        self.cv_results_ = {**grid, "log_loss": loss, "task_log_loss": task_loss}
        best = np.unravel_index(loss.round(9).argmin(), loss.shape) if weights.any() else None
        if "lam" in grid:
            # With nothing held out, there is no ground for compressing.
            limit, point, index = best or (-1, grid["lam"].argmax(), 0)
            self.lam_, self.smoothing_ = float(grid["lam"][point]), float(grid["smoothing"][index])
            self._temperature = None
            return limit, point, [model.evidence((limit, point))[index] for model in models]
        # `transform` has only the clusters, so they are judged with no help from a value's own counts.
        alone = np.nan_to_num(loss[:, :, -1].min(-1)).round(3)
        limit, point = np.unravel_index(alone.argmin(), alone.shape) if counts.any() else (-1, -1)
        self._temperature, tables = grid["temperature"][point], [model.tally.counts for model in models]
        beta = self._temperature * np.mean([table.sum() / table.any(1).sum() for table in tables])
        self.lam_ = float(beta / (1 + beta))
        self.smoothing_ = float(grid["shrinkage"][best[2] if best else 3] * len(counts) / tables[0].shape[1])
        return limit, point, [model.averaged_evidence(losses, grid["power"]) for model in models]

    def _keep(self, samples: bayes.TaskRows, encoders: list[np.ndarray]) -> None:
        self.encoders_, self._cluster_mass, figures = [], [], []
        for tally, encoder in zip(samples.tallies(), encoders, strict=True):
            joint = tally._replace(counts=tally.counts * samples.label_weights())
            mass = joint.counts.sum(1) / joint.counts.sum()
            self.encoders_.append(by_falling_mass(_merge_duplicates(encoder, joint.counts), mass))
            self._cluster_mass.append(mass @ self.encoders_[-1])
            found = evaluate(joint.table(), self.encoders_[-1])
            figures.append((float(found.rate), float(found.relevance)))
        self.rates_, self.relevances_ = np.array(figures).T
        self._prior, self._task = tally.prior(), samples.task

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


def _candidates(name: str, value: Any, default: np.ndarray) -> np.ndarray:
    return as_numbers(name, default if is_auto(value) else value, 0, 1).astype(float).reshape(-1)


def _merge_duplicates(encoder: np.ndarray, joint: np.ndarray) -> np.ndarray:
    """Without its empty clusters, and with those joined that cost under 1e-9 nats to join."""
    encoder = encoder[:, joint.sum(1) @ encoder > 0]
    state, one, tol = (joint.T @ encoder)[:, None], np.ones(1), np.array(1e-7)
    links = merging.link(state, one, one, tol)  # type: ignore[arg-type]
    leaders = merging.leaders(links, merging.is_redundant(links, tol))  # type: ignore[arg-type]
    return encoder @ one_hot(np.unique(leaders, return_inverse=True)[1])
