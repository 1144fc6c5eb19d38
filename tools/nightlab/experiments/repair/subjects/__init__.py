"""The agents under test."""
