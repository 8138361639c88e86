"""The cluster search: finds the clusters that a local optimum lacks."""
