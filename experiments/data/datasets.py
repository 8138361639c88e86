"""The public data sets, from a folder as in docs/studies/data.md, and seeded synthetic sources."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import softmax, xlogy


class Documents(NamedTuple):
    counts: Any
    """[documents, words], CSR."""
    labels: np.ndarray
    """[documents, 2] strings: the parent class and the class."""


class Corpus(NamedTuple):
    """Only the words of the training documents are kept."""

    train: Documents
    test: Documents
    words: np.ndarray


def narrowed(train: Documents, test: Documents, words: np.ndarray) -> Corpus:
    """With only the words of the training documents."""
    used = np.flatnonzero(train.counts.sum(0))
    train, test = (Documents(counts[:, used], labels) for counts, labels in (train, test))
    return Corpus(train, test, words[used])


def newsgroups(folder: Path) -> Corpus:
    """20 Newsgroups, split by date, in six parent classes."""
    folder = folder / "20newsgroups"

    def read(part: str) -> Documents:
        path = folder / f"{part}_counts.npz"
        with np.load(path) as stored:
            labels = np.array([(_parent_of(name), name) for name in stored["label_names"]])[stored["label"]]
        return Documents(sparse.csr_array(sparse.load_npz(path)), labels)

    train, test = read("train"), read("test")
    words = np.array((folder / "vocabulary.txt").read_text(encoding="utf-8").split())
    return narrowed(train, test, words)


def words_by_class(corpus: Corpus) -> np.ndarray:
    """[words, classes]: the counts in the training documents."""
    _, classes = np.unique(corpus.train.labels[:, 1], return_inverse=True)
    return corpus.train.counts.T @ np.eye(classes.max() + 1)[classes]


def _parent_of(group: str) -> str:
    if "religion" in group or "atheism" in group:
        return "religion"
    return "politics" if "politics" in group else group.split(".")[0]


def clinc150(folder: Path) -> Corpus:
    """CLINC150's 150 intents in ten domains: the training and test queries that are in scope."""
    from sklearn.feature_extraction.text import CountVectorizer

    queries, domains = (
        json.loads((folder / "clinc150" / name).read_bytes()) for name in ("data_full.json", "domains.json")
    )
    domain_of = {intent: domain for domain, intents in domains.items() for intent in intents}
    counter = CountVectorizer().fit(text for text, _ in queries["train"])

    def read(part: str) -> Documents:
        texts, intents = zip(*queries[part], strict=True)
        labels = np.array([(domain_of[intent], intent) for intent in intents])
        return Documents(sparse.csr_array(counter.transform(texts)), labels)

    return Corpus(read("train"), read("test"), counter.get_feature_names_out())


class ColourModel(NamedTuple):
    """Zaslavsky, Kemp, Regier and Tishby's model of the 330 chips of the World Color Survey."""

    p_x: np.ndarray
    p_y_given_x: np.ndarray
    cielab: np.ndarray
    """[330, 3]."""
    grid: np.ndarray
    """[330, 2]: each chip's row (0 to 9) and column (0 to 40) in the survey's chart."""


def colour_model(folder: Path) -> ColourModel:
    chips = pd.read_csv(folder / "colour" / "chip.txt", sep="\t", header=None, index_col=0)
    with np.load(folder / "colour" / "zkrt18_model.npz") as stored:
        chips = chips.loc[stored["chip_number"]]
        grid = np.column_stack([[ord(letter) - ord("A") for letter in chips[1]], chips[2]])
        return ColourModel(stored["p_m"], stored["p_u_given_m"], stored["cielab"], grid)


def colour_frontier(folder: Path) -> pd.DataFrame:
    """The published curve, a lower bound, with the columns beta, rate and relevance."""
    return pd.read_csv(folder / "colour" / "frontier.csv")


def nursery(folder: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The eight inputs, and the class as one task."""
    names = ["parents", "has_nurs", "form", "children", "housing", "finance", "social", "health", "class"]
    table = pd.read_csv(folder / "tables" / "nursery.data", names=names, dtype=str)
    return table[names[:-1]], table[names[-1:]]


def mushroom(folder: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The 22 inputs, named by their column's number from 1, and the class as one task. "?" stays a value."""
    names = ["class", *map(str, range(2, 24))]
    table = pd.read_csv(folder / "tables" / "agaricus-lepiota.data", names=names, dtype=str)
    return table[names[1:]], table[names[:1]]


def solar_flare(folder: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The ten inputs, and three tasks: the numbers of C, M and X flares."""
    table = pd.read_csv(folder / "tables" / "flare.data2", sep=r"\s+")
    return table.iloc[:, :-3].astype(str), table.iloc[:, -3:]


def cell_counts(folder: Path, name: str) -> pd.DataFrame:
    """ "Titanic" or "HairEyeColor": a row for each cell, with its count in `Freq`."""
    return pd.read_csv(folder / "tables" / f"{name}.csv", index_col=0).reset_index(drop=True)


def random_source(
    seed: int, shape: tuple[int, int, int] = (128, 4, 2), concentration: float = 1
) -> np.ndarray:
    """p(x,y,z) with uniform x and tasks z, and each p(y|x,z) drawn on its own from a Dirichlet law."""
    n_inputs, n_labels, n_tasks = shape
    rows = np.random.default_rng(seed).dirichlet(np.full(n_labels, concentration), (n_inputs, n_tasks))
    return rows.transpose(0, 2, 1) / (n_inputs * n_tasks)


def related_tasks(
    seed: int, shape: tuple[int, int, int] = (128, 4, 2), n_kinds: int = 4, quirk: float = 0.2
) -> np.ndarray:
    """p(x,y,z) in which all tasks depend on one hidden kind of x, but for a share `quirk` of their own."""
    kinds = random_source(2 * seed, (n_kinds, *shape[1:]))[np.arange(shape[0]) % n_kinds] * n_kinds / shape[0]
    return (1 - quirk) * kinds + quirk * random_source(2 * seed + 1, shape)


def nested_source(seed: int, shape: tuple[int, int, int] = (128, 4, 2), decay: float = 0.6) -> np.ndarray:
    """p(x,y,z) with x on the leaves of a binary tree. Each level adds smaller random logits than the last."""
    rng, leaves = np.random.default_rng(seed), np.arange(shape[0])
    levels = (shape[0] - 1).bit_length()
    logits = sum(
        decay**level * rng.standard_normal(shape)[leaves >> (levels - 1 - level)] for level in range(levels)
    )
    return softmax(logits, axis=1) / (shape[0] * shape[2])


def least_risk(source: np.ndarray) -> float:
    """H(Y|X,Z) in bits."""
    return float(-xlogy(source, source / source.sum(1, keepdims=True)).sum() / np.log(2))


def draw_counts(source: np.ndarray, n_samples: int, rng: np.random.Generator) -> np.ndarray:
    """The table of counts of independent samples from a source."""
    return rng.multinomial(n_samples, source.ravel() / source.sum()).reshape(source.shape)


def synthetic_corpus(seed: int, n_documents: int = 600, n_words: int = 120) -> Corpus:
    """Six classes in two families. A document mixes common words, its family's and its class's."""
    rng = np.random.default_rng(seed)
    common, family, own = (rng.dirichlet(np.full(n_words, 0.3), size) for size in (1, 2, 6))
    child = np.arange(n_documents) % 6
    laws = 0.5 * common + 0.3 * family[child // 3] + 0.2 * own[child]
    labels = np.array([(f"family {index // 3}", f"class {index}") for index in child])
    train, test = (Documents(sparse.csr_array(rng.multinomial(30, laws)), labels) for _ in range(2))
    return Corpus(train, test, np.array([f"word{index}" for index in range(n_words)]))
