"""The work that a proof may take."""

from dataclasses import dataclass


@dataclass
class Budget:
    """Counts array operations, weighted by their usual cost, so that a result never depends on a clock."""

    left: float

    def spend(self, work: float) -> None:
        self.left -= work

    @property
    def spent(self) -> bool:
        return self.left <= 0
