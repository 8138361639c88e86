"""Hard encoders: the quantiser, and the deterministic bottleneck."""
