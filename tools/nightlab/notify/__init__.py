"""Sending the record out: pushing events, and telling the owner of gates."""
