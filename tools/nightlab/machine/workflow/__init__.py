"""Moving a project along: phases, plans, decisions, briefings, validation and upgrades."""
