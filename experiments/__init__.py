"""Studies of ibjax. Run one as `python -m experiments.NAME`."""
