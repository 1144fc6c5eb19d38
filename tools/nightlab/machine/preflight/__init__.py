"""`lab check`: what would stop the night, found while the owner is awake. It asks no model."""
