"""Pictures of solutions. Each function draws on `ax`, or on a new figure, and returns the axes.

They need matplotlib: pip install 'ibjax[plot]'.
"""

from ibjax.plot.clusters import encoder
from ibjax.plot.columns import allocation
from ibjax.plot.curves import curve, efficiency, estimate, held_out
from ibjax.plot.solvers import comparison, convergence
from ibjax.plot.trees import merge_tree, splitting

__all__ = [
    "allocation",
    "comparison",
    "convergence",
    "curve",
    "efficiency",
    "encoder",
    "estimate",
    "held_out",
    "merge_tree",
    "splitting",
]
