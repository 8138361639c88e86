"""Loaders of the public data sets, and synthetic sources."""
