"""What guards the record from the git commands that its owner runs in this clone."""
