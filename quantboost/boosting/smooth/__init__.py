"""Smooth symmetric trees (SMARTboost)."""
