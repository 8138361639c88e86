"""Small sources generated in code, for `ibjax curve --example`.

Each function returns a table [X,Y] or [X,Y,Z], and its labels.
"""

import numpy as np

from ibjax.bottleneck.model.labels import Labels

Example = tuple[np.ndarray, Labels]


def binary() -> Example:
    """A fair bit, and the same bit flipped one time in ten. The curve has a closed form."""
    table = np.array([[0.45, 0.05], [0.05, 0.45]])
    return table, Labels(("0", "1"), ("0", "1"), None, ("sent",), ("received",))


def dice() -> Example:
    """The sum of two dice, and the first of them. Clusters split one after another as λ grows."""
    table = np.sum([np.eye(11, 6, -second) for second in range(6)], axis=0) / 36
    sums, faces = tuple(map(str, range(2, 13))), tuple(map(str, range(1, 7)))
    return table, Labels(sums, faces, None, ("sum",), ("first die",))


def tasks() -> Example:
    """Three questions about a number from 0 to 15, each answered wrongly at its own rate."""
    numbers = np.arange(16)
    questions = {
        "large": (numbers >= 8, 0.02),
        "odd": (numbers % 2, 0.1),
        "square": (numbers**0.5 % 1 == 0, 0.2),
    }
    yes = np.column_stack([np.where(truth, 1 - error, error) for truth, error in questions.values()])
    labels = Labels(tuple(map(str, numbers)), ("no", "yes"), tuple(questions), ("number",), tuple(questions))
    return np.stack([1 - yes, yes], axis=1) / yes.size, labels


def survey() -> Example:
    """1,000 simulated answers from 40 towns of three kinds: too few to learn each, as --holdout shows."""
    ways = ("bike", "foot", "bus", "tram", "car", "train")
    kinds = np.array([[45, 25, 10, 5, 10, 5], [10, 10, 35, 30, 10, 5], [5, 5, 10, 5, 50, 25]]) / 100
    truth = kinds[np.arange(40) % 3] / 40
    table = np.random.default_rng(0).multinomial(1000, truth.ravel()).reshape(truth.shape)
    towns = tuple(f"town {number}" for number in range(1, 41))
    return table, Labels(towns, ways, None, ("town",), ("travels by",))


SOURCES = {source.__name__: source for source in (binary, dice, tasks, survey)}
