"""Pictures of solutions. Each function draws on `ax`, or on a new figure, and returns the axes.

They need matplotlib: pip install 'ibjax[plot]'.
"""

from ibjax.plot._clusters import encoder, splitting
from ibjax.plot._curves import comparison, convergence, curve, efficiency, estimate, held_out

__all__ = ["comparison", "convergence", "curve", "efficiency", "encoder", "estimate", "held_out", "splitting"]
