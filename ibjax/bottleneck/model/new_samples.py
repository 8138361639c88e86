"""The risk of a decoder, counted on one table, on the samples of another."""

from typing import Any

import numpy as np

from ibjax.bottleneck.model.evaluation import joint_and_row_mass
from ibjax.bottleneck.model.problem import Problem
from ibjax.labelled.coding import Factor


def task_losses(
    counts: np.ndarray, new_joint: np.ndarray, y: np.ndarray, z: np.ndarray, smoothing: float
) -> np.ndarray:
    """[Z']: each held-out task's share of the risk. `y` and `z` place its labels and tasks in `counts`."""
    # Labels that only the held-out table has get rows of their own, and its new tasks an empty column.
    unseen = y < 0
    y = np.where(unseen, len(counts) + np.cumsum(unseen) - 1, y)
    counts = np.pad(counts, [(0, unseen.sum()), (0, 1), (0, 0)])[:, z]
    label_counts = counts.sum(2, keepdims=True)
    # Padding, and the labels of other tasks, take no share.
    possible = label_counts > 0
    possible[y] |= new_joint.sum(2, keepdims=True) > 0
    prior = (label_counts + possible / possible.sum(0).clip(1)) / (label_counts.sum(0) + 1)
    decoder = ((counts + smoothing * prior) / (counts.sum(0) + smoothing))[y]
    return 0 - (new_joint * np.log2(np.where(new_joint > 0, decoder, 1))).sum((0, 2))


def held_out_relevance(fitted: Problem, encoder: Any, n: float, new: Problem, new_encoder: Any) -> float:
    """What a decoder of `n` labels gains over p(y|z) on the new samples, both smoothed by one sample."""
    counts = n * joint_and_row_mass(fitted.table, encoder)[0]
    new_joint = joint_and_row_mass(new.table, new_encoder)[0]
    y, z = (positions(fitted, new, axis) for axis in (1, 2))
    blind = task_losses(counts.sum(2, keepdims=True), new_joint.sum(2, keepdims=True), y, z, 1.0)
    return float(blind.sum() - task_losses(counts, new_joint, y, z, 1.0).sum())


def positions(fitted: Problem, new: Problem, axis: int) -> np.ndarray:
    """Where each held-out value of x, y or z stands in the training table; −1 if nowhere."""
    name = "xyz"[axis]
    known, asked = getattr(fitted.labels, name), getattr(new.labels, name)
    if fitted.has_side == new.has_side and known is not None and asked is not None and known != asked:
        if len(set(known)) < len(known):
            raise ValueError(f"train repeats a label of {name}, so held_out cannot be matched to it")
        return Factor(np.arange(len(asked)), asked).codes_in(known)
    if fitted.has_side != new.has_side or fitted.table.shape[axis] != new.table.shape[axis]:
        raise ValueError(f"train has shape {fitted.shape} and held_out {new.shape}, with no labels to match")
    return np.arange(new.table.shape[axis])
