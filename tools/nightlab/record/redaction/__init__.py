"""Keeping secrets out of a record in which everything is public."""
