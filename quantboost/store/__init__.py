"""Point-in-time feature and label stores on Delta Lake."""
