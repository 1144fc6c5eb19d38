"""`type: dice`: a comparison that first rolls some dice. The lab's source knows nothing of it."""

from nightlab.contract.experiment_types import TypeCommand

COMMANDS = [TypeCommand("rolls", "Print what the dice showed", after="power")]
