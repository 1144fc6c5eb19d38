"""The only writer of the project's record: events, state, ledger and their commits."""
