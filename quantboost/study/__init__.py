"""The study file, the walk-forward runner and its checkpoints."""
