"""The names that a project's plans have made public."""

from collections.abc import Iterator
from contextlib import suppress

from nightlab.contract.errors import LabError
from nightlab.record.strict_json import Json
from nightlab.record.view import View


class PlannedNames:
    """Call it for those of every experiment, hypothesis, arm and metric so far."""

    def __init__(self, record: View) -> None:
        self._record = record
        self._by_digest: dict[str, frozenset[str]] = {}

    def __call__(self) -> set[str]:
        from nightlab.contract.events.runs import PlanSet  # quick commands seldom come here

        names: set[str] = set()
        for plan in self._record.milestones(PlanSet):
            digest = plan.event["files"][plan.file]
            with suppress(LabError):  # whatever needs a damaged plan reports it
                if digest not in self._by_digest:
                    self._by_digest[digest] = frozenset(_in_plan(self._record.read_json(plan)))
                names |= self._by_digest[digest]
        return names


def _in_plan(plan: Json) -> Iterator[str]:
    for experiment in plan["experiments"]:
        yield from (experiment[key] for key in ("id", "hypothesis", "spec"))
        yield from (*experiment["arms"], *experiment.get("parameters", ()))
        measured = (experiment, *experiment.get("guards", ()), *experiment.get("kill", ()))
        yield from (each["metric"] for each in measured if "metric" in each)
