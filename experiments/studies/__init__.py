"""Each answers one question. Run one as `python -m experiments.studies.NAME`."""
