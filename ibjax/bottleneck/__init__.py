"""The information bottleneck with side information."""
