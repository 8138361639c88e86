"""The public calls: they check options, run a solver and report."""
