"""A git-native lab in which coding agents do research overnight."""

__version__ = "0.1.0"
