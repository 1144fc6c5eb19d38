"""Randomised trials of agent loops on fresh bugs."""
