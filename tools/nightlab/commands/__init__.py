"""Parse, call, print. Each module is one group of commands, imported only when it is used."""
