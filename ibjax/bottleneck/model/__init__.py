"""What a bottleneck is: problems, the update rule, encoders and their figures."""
