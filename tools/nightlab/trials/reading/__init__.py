"""From what a trial prints and writes to its metrics: the right number, or why there is none."""
