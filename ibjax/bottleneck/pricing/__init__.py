"""The search for clusters that a state lacks, which bounds its distance from the optimum."""
