"""Racing solvers from the same starts."""
