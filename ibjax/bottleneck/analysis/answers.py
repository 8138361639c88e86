"""Other people's encoders as they come: shares or counts, with labels, and with rows that nobody answered."""

import numbers
import warnings
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from ibjax.bottleneck.model.problem import Problem
from ibjax.numerics.checks import as_masses, as_stochastic, is_traced, namespace

MOST_NAMED = 100
_HOW_TO_LABEL = "label the problem's rows, with a data frame or with_labels(Labels(x=...))"

RowLabels = Sequence[Hashable] | None


def row_labels(argument: Any) -> RowLabels:
    """The index of a pandas series or data frame."""
    return tuple(argument.index) if hasattr(argument, "iloc") else None


def read_encoders(given: Mapping[str, Any], p_x: Any, labels: RowLabels, dtype: np.dtype) -> list[Any]:
    """P(u|x) [X, U] for each argument, by its name. `labels` are those of the rows of `p_x`."""
    encoders, first_labels = [], None
    for name, encoder in given.items():
        shares, own = _shares(name, encoder)
        if own is not None and labels is None and not _are_positions(name, own, len(p_x)):
            if len(own) != len(p_x) or own != (first_labels := first_labels or own):
                raise ValueError(f"the labels of {name} have nothing to be matched to; {_HOW_TO_LABEL}")
        elif own is not None:
            shares = _in_order(name, shares, own, range(len(p_x)) if labels is None else labels)
        if len(shares) != len(p_x):
            hint = "; it looks transposed" if shares.shape[1] == len(p_x) else ""
            raise ValueError(
                f"{name} needs one row for each of the {len(p_x)} x, but has shape {shares.shape}{hint}"
            )
        shares = as_stochastic(name, shares, dtype, needed=p_x > 0 if is_traced(shares) else False)
        encoders.append(shares if is_traced(shares) else _filled(name, shares, p_x, labels))
    return encoders


def _shares(name: str, encoder: Any) -> tuple[Any, RowLabels]:
    """The encoder with any counts divided by their rows' totals; and its rows' labels."""
    labels = None
    if is_table := hasattr(encoder, "columns"):
        try:
            # A pivot leaves a hole where nobody gave that answer.
            table = Problem.from_joint(encoder.fillna(0) if hasattr(encoder, "fillna") else encoder)
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None
        if _is_by_column(np.asarray(encoder)):
            raise ValueError(f"the columns of {name} sum to one, and not its rows; give P(u|x), or counts")
        encoder, labels = np.asarray(table.joint, float), table.labels.x
    array = as_masses(name, encoder, 2)
    # One column of integers is more likely a list of clusters than counts.
    if is_table or (array.dtype.kind in "iu" and array.shape[1] > 1):
        totals = array.sum(1, keepdims=True)
        array = array / namespace(array).where(totals > 0, totals, 1)
    return array, labels


def _is_by_column(cells: np.ndarray) -> bool:
    """Whether a table holds P(x|u), from which the words' own shares are lost."""
    if cells.dtype.kind != "f" or not np.nansum(cells % 1):
        return False
    return np.allclose(np.nansum(cells, 0), 1) and not np.allclose(np.nansum(cells, 1), 1)


def _are_positions(name: str, labels: Sequence[Any], n_rows: int) -> bool:
    """Whether labels number some of the rows from 0, as those of a problem without labels are numbered."""
    if not all(isinstance(label, numbers.Integral) for label in labels):
        return False
    if list(labels) != sorted(labels):
        raise ValueError(f"the rows of {name} are numbered out of order; sort them, or {_HOW_TO_LABEL}")
    return labels[0] == 0 and labels[-1] < n_rows


def _in_order(name: str, shares: np.ndarray, own: Sequence[Any], labels: Sequence[Any]) -> np.ndarray:
    if tuple(own) == tuple(labels):
        return shares
    place = {label: row for row, label in enumerate(labels)}
    if len(place) < len(labels) or len(set(own)) < len(own):
        raise ValueError(f"the rows of {name} cannot be matched by label, because a label is repeated")
    answered = np.flatnonzero(shares.any(1)).tolist()
    if unknown := [own[row] for row in answered if own[row] not in place]:
        raise ValueError(
            f"{name} has rows whose labels no x has: {_listed(unknown, 5)}. The labels of x are "
            f"{_listed(labels, 5)}. To take the rows in their order, give an array"
        )
    ordered = np.zeros((len(labels), shares.shape[1]))
    ordered[[place[own[row]] for row in answered]] = shares[answered]
    return ordered


def _filled(name: str, encoder: np.ndarray, p_x: Any, labels: RowLabels) -> Any:
    """A row with no answers gets the words' overall shares, and so says nothing."""
    is_empty: Any = ~encoder.any(1)
    if not is_empty.any():
        return encoder
    overall = (p_x[:, None] * encoder).sum(0)
    if not is_traced(p_x):
        if not overall.any():
            raise ValueError(f"{name} has no answers for any x that occurs")
        if rows := [
            row if labels is None else labels[row] for row in np.flatnonzero(is_empty & (p_x > 0)).tolist()
        ]:
            warnings.warn(
                f"{name} has no answers for {len(rows)} of {len(p_x)} rows, with {p_x[is_empty].sum():.2%} "
                f"of p(x): {_listed(rows, MOST_NAMED)}. Each is given the words' overall shares",
                stacklevel=4,
            )
    return namespace(p_x).where(is_empty[:, None], overall[None, :] / overall.sum(), encoder)


def _listed(labels: Sequence[Any], most: int) -> str:
    shown = (repr(label.item() if isinstance(label, np.generic) else label) for label in labels[:most])
    return ", ".join(shown) + (f" and {len(labels) - most:,} more" if len(labels) > most else "")
