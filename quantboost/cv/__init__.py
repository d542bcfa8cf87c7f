"""Purged splitters and tuning."""
