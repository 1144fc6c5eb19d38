"""The loop, and the sockets through which everyone else reaches the record while it runs."""
