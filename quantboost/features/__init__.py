"""Built-in features and labels."""
