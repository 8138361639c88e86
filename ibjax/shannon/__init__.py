"""The convex members of the family: rate-distortion and channel capacity."""
