"""Running trials: jobs, where they are placed, and recovery after a crash."""
