"""Pricing, as in column generation: the clusters that a state lacks, which also bound its gap."""
