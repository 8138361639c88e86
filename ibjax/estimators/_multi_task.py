"""Several tasks on columns of any kind, through encoders that the tasks share."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin

from ibjax.bottleneck.model import merging
from ibjax.bottleneck.model.evaluation import evaluate
from ibjax.estimators import _naive_bayes as bayes
from ibjax.estimators._categorical import CategoricalEstimator, are_measured
from ibjax.estimators._encoders import Compression, by_falling_mass, by_side, one_hot, reencode
from ibjax.estimators._inputs import as_classes, as_seed, is_auto, named
from ibjax.estimators._naive_bayes import Fold, TaskRows
from ibjax.estimators._scoring import by_task, mean_over_tasks, true_classes
from ibjax.estimators._stacking import stack
from ibjax.labelled.bins import FEW_VALUES, bin_edges, in_bins, numbers_of
from ibjax.labelled.coding import combinations
from ibjax.numerics.checks import as_numbers, require
from ibjax.numerics.frames import as_pandas

BETAS = np.array([1, 1.5, 2, 3, 4.5, 7, 10, 15, 25, 50, 150])
"""Nothing is kept at the first. The rate follows log β, so they are about evenly spaced in it."""
SMOOTHINGS = np.array([1, 0.3, 3, 0.1, 10, 0.01, 30, 100])
"""In order of preference, should they tie."""
JOINING_LOSS, JOINING_NATS = 2e-3, 0.1
"""The most that joining a column's values may cost. The first is in nats a label, over the root of the number
of columns. The second is in nats over all labels: far less than chance gives a parameter, which is a half."""


@dataclass(eq=False, repr=False)
class MultiTaskClassifier(ClassifierMixin, CategoricalEstimator):
    """Predicts several labels from a data frame, pooling the values that the data cannot tell apart.

    Measurements are cut into bins. Each column gets an encoder that all tasks share, and the predictions see
    the column only through it. By default a value is trusted in proportion to its count, and the columns are
    weighed on held-out rows, so that what they repeat counts once. Given `lam` or `smoothing`, one λ serves
    all values and tasks, and naive Bayes adds the columns: λ = 1 is `CategoricalNB`, with values merged only
    if their labels' frequencies are equal, and λ = 1/2 predicts the classes' frequencies.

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
        n_clusters_, lam_, smoothing_: the best settings for all tasks together. By default they sum up the
            columns: the most clusters in use, the λ of a value with the mean count, and the pseudo-count.
        cv_results_: the held-out "log_loss" in bits, and "task_log_loss" with a last axis for the tasks; NaN
            if nothing was held out. At one λ, also the values tried of each setting, and an axis for each.
        groups_, categories_, encoders_: each group's column positions, values or bins [X] and P(u|x) [X, U].
        rates_, relevances_: [groups] in bits: I(X;U|task), and what the group alone tells of held-out labels.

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

    def _fit(self, X: Any, y: Any, sample_weight: Any, groups: Any, cross_fit: bool) -> np.ndarray:
        columns, coded, targets, weights = self._read(X, y, sample_weight)
        tasks, seed = list(map(as_classes, targets)), as_seed(self.random_state)
        splits = self._splits(tasks[0].codes, groups, seed, cross_fit)
        if isinstance(self.cv, Integral) and groups is None and _is_table_of_counts(coded, tasks, weights):
            even = np.ones(int(self.cv)) / int(self.cv)
            dealt = np.random.default_rng(seed).multinomial(weights.astype(int), even).T
            splits = np.stack([weights - dealt, dealt], axis=1) / weights.clip(1)
        plain = TaskRows.of([], [one_hot(own.codes) for own in tasks], weights, self._weights(len(tasks)))
        code = self._coder(columns, coded, plain, splits)
        # All the rows come last, so that it is their bins that stay.
        folds, samples = bayes.folds_of(code, splits), code(np.ones(len(weights)))
        self._prior, self._task, grid = samples.prior(), samples.task, self._grid(samples)
        fit = self._fit_at_one_lam if "lam" in grid else self._fit_stacked
        self.encoders_, evidence, gains, encode = fit(samples, folds, grid, seed)
        # An unseen value has the code −1, and so takes the last row.
        self._evidence = [np.pad(own, [(0, 1), (0, 0)]) for own in evidence]
        parts = [(samples.joint(at), encoder) for at, encoder in enumerate(self.encoders_)]
        self._cluster_mass = [joint.counts.sum(1) @ encoder for joint, encoder in parts]
        self.rates_ = np.array([float(evaluate(joint.table(), encoder).rate) for joint, encoder in parts])
        self.relevances_ = self._in_bits(gains, folds)[0].clip(0) * (self.rates_ > 0)
        has_tasks = np.asarray(as_pandas(y), object).ndim == 2
        self.classes_: Any = [task.labels for task in tasks] if has_tasks else tasks[0].labels
        outputs = np.tile(np.hstack(self._cluster_mass), (len(weights) * cross_fit, 1))
        for at, fold in enumerate(folds if cross_fit else ()):
            outputs[fold.shares[1] > 0] = np.hstack([encode(at, own) for own in range(len(self.groups_))])
        return outputs

    def _coder(self, columns: list, coded: list, plain: TaskRows, splits: np.ndarray) -> Callable:
        """A function that codes all rows, with bins fitted to some shares of them. It sets `categories_`."""
        numbers = {at: own for at, own in enumerate(map(numbers_of, columns)) if own is not None}
        measured = [at for at, own in numbers.items() if are_measured(own, coded[at], plain, splits)]
        # A group's values are combinations, which would be too many with every column's bins in full.
        n_bins = {at: max(FEW_VALUES // len(group), 2) for group in self.groups_ for at in group}
        # Other numbers may be the points of a scale, or codes.
        smooth: dict = {(at,): 1 if at in measured else 0.5 for at in numbers}

        def code(shares: np.ndarray) -> TaskRows:
            edges = {at: bin_edges(numbers[at], n_bins[at], plain.labels.sum(1) * shares) for at in measured}
            cut = {at: in_bins(numbers[at], edges[at]) for at in measured}
            groups = self._grouped(dict(enumerate(coded)) | cut)
            self.categories_ = [list(group.labels) for group in groups]
            self._bins = {at: (edges[at], coded[at].labels[:1]) for at in measured}
            parts = zip(self.groups_, self.categories_, strict=True)
            ordered = [np.array([smooth.get(at, 0) * (x is not None) for x in own]) for at, own in parts]
            return plain._replace(inputs=[one_hot(own.codes) for own in groups], smooth=ordered)

        return code

    def _fit_stacked(self, samples: TaskRows, folds: list[Fold], grid: dict, seed: int) -> tuple:
        """The groups' encoders, evidence and gains; and `encode(fold, group)`, a held-out P(u|x)."""
        shape = len(samples.inputs), *map(len, grid.values()), len(samples.task_weights)
        alone, gains = [], np.zeros(shape)
        for group in range(len(gains)):
            models, gains[group] = bayes.fit_mixtures(samples, folds, group, grid, seed)
            alone.append([model.averaged_evidence(gains[group]) for model in models])
        evidence, losses = stack(samples, folds, list(zip(*alone, strict=True)), gains.max((1, 2, 3)))
        self._record(losses, folds)
        n_labels, n_classes = samples.labels.sum(), len(samples.task)
        limit = max(32, 2 * n_classes) if is_auto(self.n_clusters) else grid["n_clusters"].max()
        # A squared error in the log-odds costs at most about 1 / (2 × classes) of it, in nats a label.
        tolerance = 2 * n_classes * min(JOINING_LOSS / np.sqrt(len(gains)), JOINING_NATS / n_labels)
        found = [Compression(own, samples.tally(at), limit, tolerance) for at, own in enumerate(evidence[-1])]
        _, point, index = np.unravel_index(gains.sum((0, 4)).argmax(), gains.shape[1:4])
        beta = grid["temperature"][point] * np.mean([n_labels / len(own.encoder) for own in found])
        self.n_clusters_, self.lam_ = max(len(own.centres) for own in found), float(beta / (1 + beta))
        self.smoothing_ = float(grid["shrinkage"][index] * len(losses) / n_classes)

        def encode(at: int, group: int) -> np.ndarray:
            train, held_out, _ = folds[at]
            return held_out.inputs[group] @ found[group].encode(evidence[at][group], train.tally(group))

        return [own.encoder for own in found], [own.evidence for own in found], gains.max((1, 2, 3)), encode

    def _fit_at_one_lam(self, samples: TaskRows, folds: list[Fold], grid: dict, seed: int) -> tuple:
        parts, groups = [*(fold.train for fold in folds), samples], range(len(samples.inputs))
        models = {at: [bayes.SharedTradeoff(own, at, grid, seed) for own in parts] for at in groups}
        surprise = (-fold.held_out.labels.sum(0) * np.log(fold.train.prior() + 1e-300) for fold in folds)
        baseline = by_side(sum(surprise, 0 * self._prior), self._task)
        loss = self._record(baseline - bayes.cross_validate(samples, folds, models, grid), folds, **grid)
        best: Any = np.unravel_index(loss.round(9).argmin(), loss.shape)
        # With nothing held out, there is no ground for compressing.
        limit, point, index = best = (-1, grid["lam"].argmax(), 0) if np.isnan(loss[best]) else best
        self.n_clusters_, self.lam_ = int(grid["n_clusters"][limit]), float(grid["lam"][point])
        self.smoothing_, encoders, evidence = float(grid["smoothing"][index]), [], []
        for group, (*_, model) in models.items():
            joint, encoder = samples.joint(group).counts, model.encoders[limit][point][model.row]
            encoders.append(by_falling_mass(_merge_duplicates(encoder, joint), joint.sum(1)))
            evidence.append(model.evidence((limit, point))[index])

        def encode(at: int, group: int) -> np.ndarray:
            train, held_out = map(samples.take, folds[at].shares)
            moved = reencode(train.joint(group), encoders[group], self.lam_, self._cluster_mass[group])
            return held_out.inputs[group] @ moved

        gains = [bayes.cross_validate(samples, folds, {at: models[at]}, grid)[best] for at in groups]
        return encoders, evidence, np.array(gains), encode

    def _record(self, losses: np.ndarray, folds: list[Fold], **settings: np.ndarray) -> np.ndarray:
        loss, task_loss = self._in_bits(losses, folds)
        self.cv_results_ = {**settings, "log_loss": loss, "task_log_loss": task_loss}
        return loss

    def _in_bits(self, nats: np.ndarray, folds: list[Fold]) -> tuple[np.ndarray, np.ndarray]:
        """Sums [..., tasks] over the held-out labels as means: over the tasks, and for each. NaN if none."""
        counts = by_side(sum((fold.held_out.labels.sum(0) for fold in folds), 0 * self._prior), self._task)
        bits = nats / np.where(counts > 0, counts * np.log(2), np.nan)
        weights = self._weights(len(counts)) * (counts > 0)
        return np.nan_to_num(bits) @ weights / (weights.sum() or np.nan), bits

    def _grid(self, samples: TaskRows) -> dict:
        if is_auto(self.lam) and is_auto(self.smoothing):
            grid = bayes.MIXTURE_GRID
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
        most = max(samples.tally(at).counts.any(1).sum() for at in range(len(samples.inputs)))
        return grid | {"n_clusters": np.unique(np.minimum(limits, most).astype(int))}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


def _is_table_of_counts(coded: list, tasks: list, weights: np.ndarray) -> bool:
    """Over a fifth of the inputs repeat, but never with the same labels. Folds then split the cells."""
    inputs, examples = combinations([own.codes for own in coded])
    n_cells = len(combinations([inputs, *(own.codes + 1 for own in tasks)])[1])
    return n_cells == len(weights) > 1.25 * len(examples) and weights.max() > 1 and not np.any(weights % 1)


def _candidates(name: str, value: Any, default: np.ndarray) -> np.ndarray:
    return as_numbers(name, default if is_auto(value) else value, 0, 1).astype(float).reshape(-1)


def _merge_duplicates(encoder: np.ndarray, joint: np.ndarray) -> np.ndarray:
    """Without its empty clusters, and with those joined that cost under 1e-9 nats to join."""
    encoder = encoder[:, joint.sum(1) @ encoder > 0]
    state, one, tol = (joint.T @ encoder)[:, None], np.ones(1), np.array(1e-7)
    links = merging.link(state, one, state, tol)  # type: ignore[arg-type]
    leaders = merging.leaders(links, merging.is_redundant(links, tol))  # type: ignore[arg-type]
    return encoder @ one_hot(np.unique(leaders, return_inverse=True)[1])
