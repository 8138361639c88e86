"""The distributed bottleneck: an encoder for each column, and one decoder."""
