"""Reaching the owner while a loop runs, and taking their answer from a phone."""
