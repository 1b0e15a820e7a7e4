"""Train, evaluate and run NLP models from a config."""

__version__ = "0.1.0"
