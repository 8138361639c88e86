"""The default solver where α < 1."""

from typing import Any


def solver_for(solver: Any, alpha: Any) -> Any:
    return solver
