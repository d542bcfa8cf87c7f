"""Figures from plain arrays and frames. matplotlib loads when the first one is drawn."""
