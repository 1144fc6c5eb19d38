"""Runs a command within limits, and shows it only what it is granted. Start at `backends`."""
