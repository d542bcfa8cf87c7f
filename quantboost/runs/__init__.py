"""Typed results, verdicts, trials, saved runs and their comparison."""
