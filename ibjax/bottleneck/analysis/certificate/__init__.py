"""A proof of how close a solution is to the global optimum, in float64 NumPy on the host."""
