"""Holding the gates that an agent proposes against the owner's Success criteria."""

from collections.abc import Iterable

from nightlab.protocol.document import Protocol
from nightlab.protocol.readings import bears_out
from nightlab.protocol.schema import Experiment


def unheld(protocol: Protocol, experiments: Iterable[Experiment]) -> list[str]:
    """One message for each proposed gate that its hypothesis's criterion does not bear out."""
    messages = []
    for experiment in experiments:
        if "gate" in protocol.spelled.get(experiment.id, {}):
            continue
        hypothesis, gate = protocol.hypotheses[experiment.hypothesis], experiment.gate
        control = len(experiment.arms) > 1
        if not bears_out(hypothesis.criterion, gate, experiment.metric, control=control):
            messages.append(
                f"{experiment.id}'s gate ({experiment.metric} {gate.words(control=control)}) is "
                f"not what {protocol.name}:{hypothesis.line} asks of {hypothesis.id}: "
                f'"{hypothesis.criterion}" Use that number, sign and direction. If the words '
                "are unclear, raise a `question` gate, so that the owner spells the gate out "
                "under `experiments`."
            )
    return messages
