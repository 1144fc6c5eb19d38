"""Trials on a Ray cluster. Only `relay` imports Ray, and only in a process of its own."""
