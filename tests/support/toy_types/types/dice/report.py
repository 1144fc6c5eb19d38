from dataclasses import dataclass
from pathlib import Path

from nightlab.report import plot
from nightlab.report.sections import ExperimentSummary, Section

from .experiment import DiceRolled


@dataclass
class Roll(ExperimentSummary):
    rolled: DiceRolled

    def plots(self):
        return {"dice.svg": plot.svg("The dice", 20, plot.label(0, 15, str(self.rolled.total)))}

    def counts(self):
        return [self.rolled.total]


class Rolls(Section):
    key = "rolls"
    events = (DiceRolled,)
    template = Path(__file__).with_name("section.md.jinja")

    def states(self, record):
        return [f"The dice show {each.total}." for each in record.this_run(DiceRolled)]

    def accounts(self, record, events, results):
        return map(Roll, DiceRolled.among(events))


SECTION = Rolls()
