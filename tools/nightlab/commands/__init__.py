"""Parse, call, print. Each module is one group of commands, and is imported only when it is used."""
