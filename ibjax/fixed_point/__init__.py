"""Iteration, acceleration and implicit derivatives of a fixed point, with no information theory."""
