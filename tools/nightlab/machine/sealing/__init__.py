"""Sizing a run, sealing it, and following a sealed run's progress."""
