"""Predictive loss and its tests. Knows nothing of trading."""
