"""`type: repair`: does this agent loop fix more bugs than that one, on equal budgets?"""

from nightlab.contract.experiment_types import TypeCommand

COMMANDS = [TypeCommand("tasks", "Make bugs for agents to repair", after="trial")]
