"""Cluster 20 Newsgroups into 20, with ibjax and with sib at its defaults, each in a fresh process."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import entr
from sklearn.metrics import adjusted_mutual_info_score

from experiments import common
from experiments.benchmarks.peers import peer_python
from experiments.data import datasets

N_CLUSTERS = 20
N_WORDS = 10_000
COMMONEST = 0.1
"""Words in this share of the documents or more are dropped."""

# The peer's environment has none of this repository, so the program is passed as text.
FIT = """
import sys, time, numpy, scipy.sparse
from {module} import {name} as Clusterer
counts = scipy.sparse.csr_matrix(scipy.sparse.load_npz(sys.argv[1]))
labels, seconds = [], []
for seed in {seeds}:
    start = time.perf_counter()
    labels.append(Clusterer(n_clusters={n_clusters}, random_state=seed).fit(counts).labels_)
    seconds.append(time.perf_counter() - start)
numpy.savez(sys.argv[2], labels=labels, seconds=seconds)
"""


def documents(folder: Path) -> tuple[Any, np.ndarray]:
    """The counts of the training and test documents together, and their newsgroups."""
    corpus = datasets.newsgroups(folder)
    counts = sparse.csr_array(sparse.vstack([corpus.train.counts, corpus.test.counts]))
    groups = np.concatenate([corpus.train.labels[:, 1], corpus.test.labels[:, 1]])
    spread = (counts > 0).sum(0)
    spread[spread >= COMMONEST * len(groups)] = 0
    counts = counts[:, np.sort(np.argsort(-spread, kind="stable")[:N_WORDS])]
    kept = counts.sum(1) > 0
    return counts[kept], groups[kept]


def relevance(counts: Any, labels: np.ndarray) -> float:
    """I(U;Y) in bits, with the documents weighed equally."""
    members = sparse.csr_array((1 / counts.sum(1), (labels, np.arange(len(labels)))))
    joint = (members @ counts).toarray() / len(labels)
    return float(entr(joint.sum(0)).sum() + entr(joint.sum(1)).sum() - entr(joint).sum()) / np.log(2)


def fits(
    python: str | Path, module: str, name: str, counts: Any, seeds: range
) -> Iterator[tuple[np.ndarray, float]]:
    """The labels and the wall seconds of each fit. The first includes all compilation."""
    program = FIT.format(module=module, name=name, seeds=seeds, n_clusters=N_CLUSTERS)
    with tempfile.TemporaryDirectory() as folder:
        given, found = Path(folder, "counts.npz"), Path(folder, "found.npz")
        sparse.save_npz(given, sparse.csr_matrix(counts))
        settings = {**os.environ, "JAX_ENABLE_COMPILATION_CACHE": "false", "JAX_PLATFORMS": "cpu"}
        subprocess.run(
            [python, "-c", program, given, found], check=True, env=settings, stdout=subprocess.DEVNULL
        )
        with np.load(found) as stored:
            return zip(stored["labels"], stored["seconds"].tolist(), strict=True)


def main() -> None:
    parser = common.parser(__doc__, data="required")
    parser.add_argument("--alone", action="store_true", help="leave sib out")
    arguments = parser.parse_args()
    counts, groups = documents(arguments.data)
    if arguments.quick:
        counts, groups = counts[::20], groups[::20]
    seeds = range(arguments.seed, arguments.seed + (1 if arguments.quick else 5))
    ours = fits(sys.executable, "ibjax.estimators", "BottleneckClustering", counts, seeds)
    runs = [
        (f"ibjax, seed {seed}{', with compilation' * (seed == seeds[0])}", *fit)
        for seed, fit in zip(seeds, ours, strict=True)
    ]
    if not arguments.alone:
        (fit,) = fits(peer_python("sib-clustering==0.2.7"), "sib", "SIB", counts, seeds[:1])
        runs.append(("sib 0.2.7, ten starts on all cores", *fit))
    common.print_table(
        ["", "I(U;Y), bits", "Adjusted mutual information", "Seconds"],
        [
            (
                name,
                f"{relevance(counts, labels):.4f}",
                f"{adjusted_mutual_info_score(groups, labels):.3f}",
                f"{seconds:.1f}",
            )
            for name, labels, seconds in runs
        ],
        f"{counts.shape[0]:,} documents, {counts.shape[1]:,} words, {os.cpu_count()} cores",
    )


if __name__ == "__main__":
    main()
