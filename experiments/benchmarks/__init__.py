"""Timings beside the peers. Run them all as `python -m experiments.benchmarks`."""
