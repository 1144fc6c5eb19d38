"""Running, scoring and recording trials. It knows trial specs, and nothing of experiments."""
