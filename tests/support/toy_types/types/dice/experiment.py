from nightlab.contract.events.base import EventData
from nightlab.experiments.base import ExperimentType, FrozenChoice
from nightlab.experiments.compare.experiment import CommandSpec, command_trial


class DiceRolled(EventData, type="dice.rolled"):
    """The dice are cast."""

    exp: str
    total: int


class DiceSpec(CommandSpec):
    dice: int


class Dice(ExperimentType):
    spec = DiceSpec
    events = progress = (DiceRolled,)

    def preparatory_trials(self, experiment, units):
        return experiment.dice

    def explore(self, experiment, request, bench):
        total = sum(request.random.randint(1, 6) for _ in range(experiment.dice))
        with bench.record.transaction() as tx:
            tx.emit("Rolled the dice", DiceRolled(exp=experiment.id, total=total))

    def freeze(self, experiment, record):
        return FrozenChoice(
            problems=[] if record.this_run(DiceRolled) else ["Roll the dice first."]
        )

    def trial(self, experiment, unit, arm, choice=None):
        return command_trial(experiment, unit, arm)


TYPE = Dice()
