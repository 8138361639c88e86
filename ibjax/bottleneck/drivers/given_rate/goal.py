"""A limit on one of rate and relevance, and the wish to make the most of the other."""

from typing import NamedTuple, Protocol


class Figures(Protocol):
    @property
    def rate(self) -> float: ...

    @property
    def relevance(self) -> float: ...


class Goal(NamedTuple):
    """The most relevance at a rate of at most `value`, or the least rate at a relevance of at least it."""

    on_rate: bool
    value: float

    def position(self, figures: Figures) -> float:
        """The figure that is limited."""
        return figures.rate if self.on_rate else figures.relevance

    def score(self, figures: Figures) -> float:
        """The other figure, signed so that more is better."""
        return figures.relevance if self.on_rate else -figures.rate

    def room(self, figures: Figures) -> float:
        """How far inside the limit the figures are; negative outside it."""
        return self.value - figures.rate if self.on_rate else figures.relevance - self.value

    def tightened(self, margin: float) -> "Goal":
        return self._replace(value=self.value - margin if self.on_rate else self.value + margin)

    def window(self, tol: float, beta: float) -> float:
        """The room that costs at most `tol` in either figure, where the curve's slope is 1/β."""
        return tol if self.on_rate else tol / max(beta, 1)
