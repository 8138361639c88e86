"""Questions about finished encoders: proofs, efficiency and held-out risk."""
