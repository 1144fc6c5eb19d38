"""One agent session: what it may touch, running it, and what it changed."""
