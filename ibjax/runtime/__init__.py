"""The edge of the core: which way a call runs, and results that may be a sweep."""
