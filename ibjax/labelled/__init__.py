"""Labelled input: numbering labels, cutting measurements into bins, and telling totals from counts."""
