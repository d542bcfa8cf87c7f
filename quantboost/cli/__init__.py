"""The quantboost command."""
