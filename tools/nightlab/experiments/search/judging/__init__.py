"""Scoring a candidate, and deciding whether it is kept."""
