"""`type: search`: which candidate is best under the guards, and does its gain hold?"""

from nightlab.contract.experiment_types import TypeCommand

COMMANDS = [
    TypeCommand(
        "certify", "Seal a search's winner, and test it once on the reserve", after="power"
    ),
    TypeCommand("candidates", "List a search's candidates, or show one's diff", after="findings"),
    TypeCommand("search", "Let the last search go on from its winner, for a night", after="extend"),
]
