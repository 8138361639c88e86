"""Arithmetic that stays finite at zero, seeded noise, and the status of a solve."""
