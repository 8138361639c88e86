"""The ways to find an encoder at one trade-off."""
