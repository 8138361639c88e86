"""Solving at a given rate or relevance: a search over β that is driven from the host."""
