"""Histogram trees, and the DART estimators."""
