"""Reading what an English criterion asks for."""
