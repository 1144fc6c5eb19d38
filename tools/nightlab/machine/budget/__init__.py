"""What has been spent, what may be, and the pauses that keep it so."""
