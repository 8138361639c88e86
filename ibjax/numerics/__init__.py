"""Arrays and control flow in JAX or NumPy, arithmetic that stays finite at zero, noise and checks."""
