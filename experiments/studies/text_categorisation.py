"""Hierarchical text categorisation: accuracy against clusters, rate and training size.

Runs on 20 Newsgroups and CLINC150, or on a small synthetic corpus without --data.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from experiments import common
from experiments.data import datasets
from experiments.data.datasets import Corpus
from experiments.studies import text_methods as methods

CLUSTERED = {"hierarchical": methods.hierarchical, "flat clusters": methods.flat}
BASELINES = {
    "all words": methods.all_words,
    "all words, damped": methods.all_words_damped,
    "linear SVM": methods.linear_svm,
}
COLOURS = {name: f"C{index}" for index, name in enumerate([*CLUSTERED, "χ² selection", *BASELINES])}


class Plan(NamedTuple):
    sizes: tuple[int, ...] = (10, 20, 50, 100)
    size: int = 50
    """The number of clusters, where the rate or the training size varies."""
    betas: tuple[float, ...] = (2, 3, 4, 6, 8, 16, 50, np.inf)
    shares: tuple[float, ...] = (0.04, 0.1, 0.3, 1)
    n_seeds: int = 3


QUICK = Plan((12,), 12, (8,), (0.1,), 1)


def show(results: dict[str, Any], x: Sequence[float], heading: str, ax: Any) -> None:
    """`results` holds each method's accuracies, [seeds, len(x)]."""
    rows = []
    for name, runs in results.items():
        common.plot_band(ax, x, runs, marker=".", label=name, color=COLOURS[name])
        cells = [
            f"{run.mean():.1f}" + (f" ({run.min():.1f})" if np.ptp(run) else "") for run in np.transpose(runs)
        ]
        rows.append([name, *cells])
    ax.set(xscale="log", xlabel=heading.lower())
    ax.set_xticks(x, [f"{value:g}" for value in x])
    ax.minorticks_off()
    common.print_table([heading, *(f"{value:g}" for value in x)], rows)


def against_clusters(corpus: Corpus, plan: Plan, seeds: range, baselines: dict[str, float], ax: Any) -> None:
    results = {
        name: [[method(corpus, size, seed)[0] for size in plan.sizes] for seed in seeds]
        for name, method in CLUSTERED.items()
    }
    results["χ² selection"] = [[methods.selected_words(corpus, size) for size in plan.sizes]]
    results |= {name: [[score] * len(plan.sizes)] for name, score in baselines.items()}
    show(results, plan.sizes, "Clusters or words", ax)


def against_rate(corpus: Corpus, plan: Plan, seed: int, baselines: dict[str, float], ax: Any) -> None:
    lams, rows = [1 - 1 / (1 + beta) for beta in plan.betas], []
    for name, method in CLUSTERED.items():
        accuracy, rate = np.array([method(corpus, plan.size, seed, lam) for lam in lams]).T
        ax.plot(rate, accuracy, marker=".", color=COLOURS[name])
        rows.append(
            [name, *(f"{score:.1f} at {bits:.1f}" for score, bits in zip(accuracy, rate, strict=True))]
        )
    for name, score in baselines.items():
        ax.axhline(score, color=COLOURS[name])
    ax.set(xlabel=f"rate with {plan.size} clusters, bits")
    common.print_table(["Accuracy at rate, for β", *(f"{beta:g}" for beta in plan.betas)], rows)


def against_size(corpus: Corpus, plan: Plan, seeds: range, baselines: dict[str, float], ax: Any) -> None:
    results: dict[str, Any] = {name: np.zeros((len(seeds), len(plan.shares))) for name in COLOURS}
    for row, column in np.ndindex(len(seeds), len(plan.shares)):
        part = methods.with_share(corpus, plan.shares[column], seeds[row])
        scores = {name: method(part, plan.size, seeds[row])[0] for name, method in CLUSTERED.items()}
        scores["χ² selection"] = methods.selected_words(part, plan.size)
        scores |= (
            baselines if plan.shares[column] == 1 else {name: run(part) for name, run in BASELINES.items()}
        )
        for name, score in scores.items():
            results[name][row, column] = score
    show(results, [100 * share for share in plan.shares], "Per cent of the training set", ax)


def main(argv: Sequence[str] | None = None) -> None:
    parser = common.parser(__doc__, data="optional")
    parser.add_argument("--validation", action="store_true", help="test on a part of the training documents")
    options = parser.parse_args(argv)
    plan = QUICK if options.quick else Plan()
    seeds = range(options.seed, options.seed + plan.n_seeds)
    if options.data:
        corpora = {
            "20 Newsgroups": datasets.newsgroups(options.data),
            "CLINC150": datasets.clinc150(options.data),
        }
    else:
        corpora = {"Synthetic": datasets.synthetic_corpus(options.seed)}
    figure, axes = common.new_figure(3, len(corpora))
    for index, (name, corpus) in enumerate(corpora.items()):
        corpus = methods.validation(corpus) if options.validation else corpus
        print(f"{name}: accuracy in per cent, as the mean (and the least) over the seeds\n")
        baselines = {method: run(corpus) for method, run in BASELINES.items()}
        left, middle, right = axes[3 * index : 3 * index + 3]
        against_clusters(corpus, plan, seeds, baselines, left)
        against_rate(corpus, plan, options.seed, baselines, middle)
        against_size(corpus, plan, seeds, baselines, right)
        left.set_ylabel(f"{name}: accuracy, %")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=len(COLOURS))
    common.save_figure(figure, options.out, "text-categorisation")


if __name__ == "__main__":
    main()
