"""MultiTaskClassifier against scikit-learn's CategoricalNB, by held-out log-loss on three UCI tables."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import ShuffleSplit
from sklearn.naive_bayes import CategoricalNB

from experiments import common
from experiments.data import datasets
from ibjax.estimators import MultiTaskClassifier

METHODS = ("CategoricalNB", "MultiTaskClassifier", "No compression", "Class frequencies")
SETTINGS: tuple[dict[str, Any], ...] = ({}, {"lam": 1, "n_clusters": 32}, {"lam": 0.5, "n_clusters": 1})


def log_loss(models: Sequence[Any], inputs: Any, labels: pd.DataFrame, n_train: int) -> float:
    """The mean over tasks in bits, of one model for all tasks or of one for each.

    Every method leaves a share 1 / (n_train + 1) for the labels that its training rows lack.
    """
    predictions = []
    for model in models:
        found = model.predict_proba(inputs)
        predictions += (
            zip(model.classes_, found, strict=True) if isinstance(found, list) else [(model.classes_, found)]
        )
    losses = []
    for (classes, found), (_, truth) in zip(predictions, labels.items(), strict=True):
        is_class = truth.to_numpy()[:, None] == classes
        chance = np.where(is_class.any(1), n_train * (found * is_class).sum(1), 1) / (n_train + 1)
        losses.append(-np.log2(chance).mean())
    return float(np.mean(losses))


def compare(inputs: pd.DataFrame, labels: pd.DataFrame, n_train: int, repeats: int, seed: int) -> list[str]:
    codes = inputs.apply(lambda column: pd.factorize(column)[0]).to_numpy()
    losses, lams = [], []
    for train, test in ShuffleSplit(repeats, train_size=n_train, random_state=seed).split(codes):
        x, y = codes[train], labels.iloc[train]
        plain = [CategoricalNB(min_categories=codes.max(0) + 1).fit(x, task) for _, task in y.items()]
        ours = [[MultiTaskClassifier(**settings, random_state=seed).fit(x, y)] for settings in SETTINGS]
        losses.append(
            [log_loss(models, codes[test], labels.iloc[test], n_train) for models in (plain, *ours)]
        )
        lams.append(ours[0][0].lam_)
    change = np.array(losses) @ [-1, 1, 0, 0]
    means = (f"{mean:.4f}" for mean in np.mean(losses, 0))
    return [*means, f"{change.mean():+.4f}", f"{change.max():+.4f}", f"{np.median(lams):.2f}"]


def main(argv: Sequence[str] | None = None) -> None:
    options = common.parser(__doc__, data="required").parse_args(argv)
    tables = {"Nursery": datasets.nursery, "Mushroom": datasets.mushroom, "Solar flare": datasets.solar_flare}
    rows = []
    for name, read in tables.items():
        inputs, labels = read(options.data)
        for n_train in (100,) if options.quick else (int(0.7 * len(inputs)), 100):
            rows.append(
                [
                    name,
                    f"{n_train:,}",
                    *compare(inputs, labels, n_train, 1 if options.quick else 5, options.seed),
                ]
            )
    common.print_table(["Table", "Training rows", *METHODS, "Mean change", "Worst change", "Median λ"], rows)


if __name__ == "__main__":
    main()
