"""Everything that users write: PROTOCOL.md, the plan, loop.conf and the data."""
