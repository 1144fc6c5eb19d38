"""An arm that always fails. Its control succeeds in between, so no failures come in a row."""

from collections import defaultdict

from nightlab.contract.events.trials import TrialResult
from nightlab.machine.sealing.confirmation import Confirmation
from nightlab.machine.study import gates
from nightlab.machine.study.lab import Lab
from nightlab.trials.spec import STAGES

_FAILURES = 3
_UNITS_WORTH_ASKING = 10
"""With fewer to go before the next look, stopping the night would cost more than they do."""


class FailingArms:
    def __init__(self) -> None:
        self._worked: set[tuple[str, str]] = set()
        self._failures: dict[tuple[str, str], list[TrialResult]] = defaultdict(list)

    def add(self, result: TrialResult) -> None:
        if result.purpose in STAGES and result.status == "ok":
            self._worked.add((result.exp, result.arm))
        elif result.purpose in STAGES and result.status == "failed":
            self._failures[result.exp, result.arm].append(result)

    def require_none(self, lab: Lab) -> None:
        """The owner is asked once for each arm, before the night is spent on its control."""
        for arm, failures in list(self._failures.items()):
            if arm in self._worked or len(failures) < _FAILURES:
                continue
            digest = gates.digest_of("failing", lab.state["run"], arm)
            if not gates.is_approved(lab, digest) and _to_go(lab, arm[0]) >= _UNITS_WORTH_ASKING:
                raise gates.NeedsOwner(
                    f"All {len(failures)} sealed trials of {' '.join(arm)} have failed. The last, "
                    f"{failures[-1].trial}: {failures[-1].note}. Approve to go on; reject to have "
                    "the run abandoned.",
                    gate_type="stalled",
                    digest=digest,
                    about=gates.OR_ABANDON,
                )


def _to_go(lab: Lab, experiment: str) -> int:
    confirmation = Confirmation.current(lab.record)
    assert confirmation
    return len(confirmation.due(confirmation.plan.get(experiment)))
