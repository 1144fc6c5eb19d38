"""What a project has found, in the same words wherever it is read."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from nightlab.judge.results import ClaimResult, HypothesisResult
from nightlab.protocol.schema import CONTROL
from nightlab.record.view import View
from nightlab.report import figures, history

_OUTCOMES = {"SUPPORTED": "is supported", "REFUTED": "is refuted"}
_RELATIONS = {"GO": "clears", "NO-GO": "misses", "INCONCLUSIVE": "does not settle"}


@dataclass(frozen=True)
class HypothesisAnswer:
    id: str
    outcome: str
    """Such as "is supported"."""
    statement: str
    evidence: str = ""
    finding: str = ""

    @property
    def detail(self) -> str:
        statement = " ".join(self.statement.split()).rstrip(".")
        return f"{statement} ({self.evidence.rstrip('.')})." if self.evidence else f"{statement}."

    @property
    def sentence(self) -> str:
        return f"{self.id} {self.outcome}: {self.detail}"


def answers(record: View) -> list[HypothesisAnswer]:
    """One for each hypothesis of the protocol, and for any that a revision has dropped since."""
    stated = history.protocol(record).hypotheses
    found, aside = {each.id: each for each in history.standing(record)}, history.set_aside(record)

    def answer(name: str) -> HypothesisAnswer:
        statement = (found.get(name) or stated[name]).statement
        if name in aside:
            return HypothesisAnswer(name, "was set aside", statement, aside[name])
        return (
            _of(found[name])
            if name in found
            else HypothesisAnswer(name, "has no answer yet", statement)
        )

    return list(map(answer, dict.fromkeys([*stated, *found])))


def _of(found: HypothesisResult) -> HypothesisAnswer:
    if not found.claims:
        return HypothesisAnswer(
            found.id, "was not tested", found.statement, found.reason, found.finding
        )
    judged = figures.deciding(found) or found.claims[0]
    evidence = f"{_effect(judged, named=len(found.claims) > 1)}, {against_threshold(judged)}"
    outcome = _OUTCOMES.get(found.finding, "is undecided")
    if found.finding == "UNCERTAIN" and found.verdict != "INCONCLUSIVE":
        failed = [f"`{each.name}`" for each in found.checks if each.status == "failed"]
        outcome = "is in doubt"
        evidence += f", but it fails the check {' and '.join(failed)}" if failed else ""
    if 0 < (wins := sum(each.verdict == "GO" for each in found.claims)) < len(found.claims):
        evidence += f"; {wins} of {len(found.claims)} comparisons gave GO"
    return HypothesisAnswer(found.id, outcome, found.statement, evidence, found.finding)


def _effect(judged: ClaimResult, *, named: bool) -> str:
    claim, ruling = judged.claim, judged.first.gate
    metric = claim.gate.metric + (f" of {claim.title or claim.arm}" if named else "")
    if ruling.estimate is None:
        return f"no estimate of {metric}"
    if claim.control is None:
        return f"mean {metric} {figures.result(claim, ruling)}"
    control = "the control" if claim.control == CONTROL else claim.control
    return f"{metric} {figures.result(claim, ruling)}" + f" against {control}" * (not claim.title)


def broken_guards(judged: ClaimResult) -> list[str]:
    guards = (guard for stage in figures.stages(judged).values() for guard in stage.guards)
    return [each.condition.metric for each in guards if each.verdict == "NO-GO"]


def against_threshold(judged: ClaimResult, guard_name: Callable[[str], str] = str) -> str:
    """A clause to follow the estimate."""
    first, again = judged.first, judged.replication
    bar = figures.threshold(judged.claim)
    said = f"which {_RELATIONS[first.gate.verdict]} the threshold of {bar}"
    if broken := broken_guards(judged):
        link = "but" if first.gate.verdict == "GO" else "and"
        return f"{said}, {link} breaks the guard `{guard_name(broken[0])}`"
    if first.gate.verdict != "GO":
        return said
    if judged.verdict == "GO":
        return said + ", and did so again on fresh runs" * bool(again)
    if unmet := [each.condition.metric for each in first.guards if each.verdict != "GO"]:
        return f"{said}, but the guard `{guard_name(unmet[0])}` is not met"
    return f"{said}, but that has not been replicated"


def limits(record: View) -> dict[str, list[str]]:
    """What the findings do not show: each point once, with the hypotheses that it touches."""
    points: dict[str, list[str]] = {}
    for found in history.standing(record):
        for line in _limits(found):
            points.setdefault(line, []).append(found.id)
    return points


def _limits(found: HypothesisResult) -> Iterator[str]:
    if found.claims:
        yield f"Tested {found.scope}, and no further."
    if found.finding == "UNCERTAIN":
        yield found.reason
    elif unseen := figures.could_have_missed(found):
        yield unseen


def awaiting_approval(record: View) -> dict[int, list[str]]:
    """By run, the hypotheses that rest on a metric which an agent's code reported."""
    found: dict[int, list[str]] = {}
    for entry in history.entries(record):
        if not entry.superseded and figures.awaits_approval(entry.hypothesis):
            found.setdefault(entry.version.results.run, []).append(entry.hypothesis.id)
    return found


def approve_command(record: View, run: int) -> str:
    return "lab approve" + f" --run {run}" * (run != record.state["run"])


def next_steps(record: View) -> Iterator[str]:
    for run, names in awaiting_approval(record).items():
        command = approve_command(record, run)
        yield (
            f"{', '.join(names)}: read the agent's code with `{command} --diff`, and if it is "
            f"honest, run `{command}`."
        )
    aside = history.set_aside(record)
    for found in (each for each in history.standing(record) if each.id not in aside):
        if step := figures.next_step(found):
            yield f"{found.id}: {step}"
        elif found.claims and found.verdict == "INCONCLUSIVE":
            why = figures.why_it_ended(found)
            yield from [f"{found.id}: {why}"] if why != found.reason else []
