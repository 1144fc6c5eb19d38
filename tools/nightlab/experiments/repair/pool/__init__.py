"""Bugs planted in real repositories: making them, admitting them and testing repairs."""
