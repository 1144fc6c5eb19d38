"""Turning the record into text and pages. It only reads."""
