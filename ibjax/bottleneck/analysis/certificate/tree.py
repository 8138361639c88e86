"""Coordinates in which a simplex is a box.

A distribution is a binary tree of choices: each node sends a share v of its mass left and 1−v right. Entropy
is then a sum over the nodes, and the Fisher metric is diagonal. A box covers 7! = 5,040 times the volume of
the simplex with the same corners in seven dimensions, which is why cells are boxes.

Shares are held as logits, so that both v and 1−v keep their precision. Arrays are [nodes, cells].
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

# The logit that stands for a share of 1, and its negative for 0. The difference is below rounding.
EDGE = 40.0


@dataclass(frozen=True)
class Tree:
    left: np.ndarray  # [leaves, nodes], 1 where the leaf lies to the left of the node
    right: np.ndarray
    within_group: np.ndarray  # [nodes], False for the nodes that choose between groups

    @classmethod
    def over(cls, group: np.ndarray) -> "Tree":
        """A balanced tree that first picks a group, then a leaf in it. `group` [leaves] must rise."""
        left, right = np.zeros((2, len(group), len(group) - 1))
        within_group: list[bool] = []
        spans = [(0, len(group))]
        while spans:
            begin, end = spans.pop()
            if end - begin > 1:
                cuts = begin + 1 + np.flatnonzero(np.diff(group[begin:end]))
                middle = cuts[len(cuts) // 2] if len(cuts) else (begin + end) // 2
                left[begin:middle, len(within_group)] = right[middle:end, len(within_group)] = 1
                within_group.append(len(cuts) == 0)
                spans += [(middle, end), (begin, middle)]
        return cls(left, right, np.array(within_group))

    @cached_property
    def _paths(self) -> np.ndarray:
        """[nodes, 2·nodes]: the left and right turns that lead to each node."""
        under = self.left + self.right
        return (under.T @ np.hstack([self.left, self.right]) == under.sum(axis=0)[:, None]).astype(float)

    def leaves(self, logits: np.ndarray) -> np.ndarray:
        """The distributions [leaves, cells] at these logits."""
        log_left, log_right = log_shares(logits)
        return np.exp(self.left @ log_left + self.right @ log_right)

    def node_mass(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """The most mass that reaches each node in a box; with the ends swapped, the least."""
        return np.exp(self._paths @ np.concatenate([log_shares(high)[0], log_shares(low)[1]]))


def log_shares(logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """log v and log(1−v)."""
    common = np.log1p(np.exp(-np.abs(logits)))
    return np.minimum(logits, 0) - common, np.minimum(-logits, 0) - common


def midpoint(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The logit half-way between two others, in the Fisher metric."""
    (low_left, low_right), (high_left, high_right) = log_shares(low), log_shares(high)
    left = np.exp(low_left / 2) + np.exp(high_left / 2)
    return 2 * np.log(left / (np.exp(low_right / 2) + np.exp(high_right / 2)))


class Chords:
    """The chord of the convex function v·log v + (1−v)·log(1−v) over each side of a box."""

    def __init__(self, low: np.ndarray, high: np.ndarray) -> None:
        logs = np.array([log_shares(low), log_shares(high)])
        self.shares = np.exp(logs)  # [low or high, left or right, nodes, cells]
        self.heights = (self.shares * logs).sum(axis=1)
        self.width = -self.shares[1, 0] * self.shares[0, 1] * np.expm1(low - high)
        # The slope is the logit of the point whose tangent is parallel to the chord.
        self.slope = np.clip((self.heights[1] - self.heights[0]) / (self.width + 1e-300), low, high)

    @cached_property
    def gap(self) -> np.ndarray:
        """The greatest divergence of a share in the box from the share at `slope`."""
        log_left, log_right = log_shares(self.slope)
        divergence = self.heights - self.shares[:, 0] * log_left - self.shares[:, 1] * log_right
        return np.maximum(divergence.max(axis=0), 0)
