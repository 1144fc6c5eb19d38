"""The open project: the protocol and plan in force, gates, rows and tasks."""
