"""The package's version, which every saved model and result records."""

__version__ = "0.2.0"
