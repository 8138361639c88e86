"""The accuracy of `FeatureClusterer(50)` and naive Bayes, with automatic and with fixed smoothing."""

import numpy as np
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

from experiments.common import parser, print_table
from experiments.data import datasets
from ibjax.estimators import FeatureClusterer

AMOUNTS = ("auto", 0.1, 1, 3, 10, 30, 100)


def accuracy(corpus: datasets.Corpus, share: float, smoothing: float | str, seed: int) -> float:
    rows = np.random.default_rng(seed).random(len(corpus.train.labels)) < share
    model = make_pipeline(FeatureClusterer(50, smoothing=smoothing, random_state=seed), MultinomialNB())
    model.fit(corpus.train.counts[rows], corpus.train.labels[rows, 1])
    return 100 * model.score(corpus.test.counts, corpus.test.labels[:, 1])


def main() -> None:
    given, rows = parser(__doc__, data="required").parse_args(), []
    for name, read in (("20 Newsgroups", datasets.newsgroups), ("CLINC150", datasets.clinc150)):
        corpus = read(given.data)
        for share in (1, 0.1):
            seeds = range(given.seed, given.seed + (1 if given.quick else 3))
            means = (np.mean([accuracy(corpus, share, amount, seed) for seed in seeds]) for amount in AMOUNTS)
            rows.append((name, f"{share:.0%}", *(f"{mean:.1f}" for mean in means)))
    print_table(("Corpus", "Share of the data", *map(str, AMOUNTS)), rows)


if __name__ == "__main__":
    main()
