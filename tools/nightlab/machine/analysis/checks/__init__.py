"""What could keep a verdict from becoming a finding. Each check reads the record alone."""

from collections.abc import Sequence

from nightlab.judge.checks import attacks, confounds
from nightlab.judge.results import ClaimResult
from nightlab.judge.types import Check, Outcome
from nightlab.machine.analysis.checks import conduct, firewall, rivals, shortcuts
from nightlab.machine.analysis.checks.evidence import Evidence
from nightlab.protocol.schema import Experiment


def of_experiment(
    evidence: Evidence, experiment: Experiment, claims: Sequence[ClaimResult]
) -> list[Check]:
    """The firewall and the five attacks. `claims` are those on which the verdict rests."""

    def group(name: str, outcomes: dict[str, Outcome]) -> list[Check]:
        return [Check(check, *outcome, name) for check, outcome in outcomes.items()]

    return [
        *group("firewall", firewall.outcomes(evidence, experiment)),
        *group("replication", {"replication": attacks.worst(map(attacks.replication, claims))}),
        *confounds.checklist(conduct.of(evidence, experiment)),
        *group("shortcuts", shortcuts.outcomes(evidence, experiment, claims)),
        *group("rival explanation", rivals.outcomes(evidence, experiment, claims)),
        *group("noise", {"noise": attacks.worst(map(attacks.noise, claims))}),
    ]
