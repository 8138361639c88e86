"""The information bottleneck with side information, in JAX."""
