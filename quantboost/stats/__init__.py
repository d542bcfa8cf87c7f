"""Standard errors for clustered and overlapping data, and the block bootstrap."""
