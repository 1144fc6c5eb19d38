"""What `lab compare` shows: the interval as it narrows, and then the answer."""

from argparse import Namespace
from collections.abc import Callable

from nightlab.commands.progress import Progress
from nightlab.contract.events import Event, catalog
from nightlab.contract.events.logged import Noted
from nightlab.contract.events.trials import TrialResult
from nightlab.judge.results import HypothesisResult
from nightlab.machine.budget import spend
from nightlab.machine.sealing.confirmation import Confirmation
from nightlab.machine.study.lab import Lab
from nightlab.record.store import Record
from nightlab.record.strict_json import Json
from nightlab.record.transaction import shorten
from nightlab.report import answer, figures, history
from nightlab.trials.spec import STAGES, WALL_SECONDS

_FEWEST_SHOWN = 3
"""Pairs, below which an interval is too wide to mean anything."""
_BRIEF_SECONDS = 0.3


class Narrowing(Progress):
    """A line for each unit, and none for the phases."""

    def __init__(self, record: Record, write: Callable[[str], object]) -> None:
        super().__init__(record, write)
        self._last = ""

    def _show(self, event: Event) -> None:
        told = catalog.typed(event)
        if isinstance(told, Noted) or (isinstance(told, TrialResult) and told.note):
            self.say(event["msg"])
        is_sealed = isinstance(told, TrialResult) and told.purpose in STAGES
        if is_sealed and (now := Confirmation.current(self._record)):
            [sealed] = (claim for each in now.seal.experiments.values() for claim in each.claims)
            judged = now.judged(sealed)
            name, stage = next(
                (each for each in reversed(figures.stages(judged).items()) if each[1].units),
                ("first", judged.first),
            )
            result = figures.result(sealed.claim, stage.gate)
            if name == "replication":
                result = figures.replication(sealed.claim, stage)
            elif stage.units < _FEWEST_SHOWN:
                result = figures.estimate(sealed.claim, stage.gate)
            line = f"{name:<12}{figures.count(stage.units, 'pair'):>9}  {result}"
            if stage.units and line != self._last:
                self._last = line
                self.say(line)


def document(lab: Lab, found: HypothesisResult) -> Json:
    seen = found.claims[0].first.gate.estimate if found.claims else None
    return {
        "verdict": found.verdict, "finding": found.finding, "reason": found.reason,
        "estimate": seen and seen.value, "low": seen and seen.low, "high": seen and seen.high,
        "trials": spend.count_trials(lab), "project": str(lab.root),
    }  # fmt: skip


def _name(args: Namespace, command: str, ref: str | None) -> str:
    shown, place = f"`{shorten(command, 60)}`", ref or "your files"
    if args.ref == args.control_ref:
        return shown
    return f"{shown} on {place}" if args.control not in (None, args.run) else place


def _sentence(found: HypothesisResult, args: Namespace) -> str:
    judged = found.claims[0]
    claim, gate = judged.claim, judged.claim.gate
    ours = _name(args, args.run, args.ref)
    theirs = _name(args, args.control or args.run, args.control_ref)
    metric = "wall time" if gate.metric == WALL_SECONDS else gate.metric
    result = figures.result(claim, judged.first.gate)
    relation = f"is {result}" if gate.of == "ratio" else f"differs by {result} from"
    as_typed = dict(zip((each.metric for each in claim.guards), args.guard, strict=True))
    if broken := answer.broken_guards(judged):
        return f"{ours} fails the guard `{as_typed[broken[0]]}`."
    clause = answer.against_threshold(judged, as_typed.__getitem__)
    return f"the {metric} of {ours} {relation} that of {theirs}, {clause}."


def _start_up_note(found: HypothesisResult) -> list[str]:
    seen, metric = found.claims[0].first.gate.estimate, found.claims[0].claim.gate.metric
    if (
        seen
        and metric == WALL_SECONDS
        and min(seen.arm_mean, seen.control_mean or 0) < _BRIEF_SECONDS
    ):
        return ["The times include the sandbox's start, so such short commands look more alike."]
    return []


def ending(lab: Lab, found: HypothesisResult, args: Namespace) -> str:
    trials = figures.count(spend.count_trials(lab), "trial")
    lines = [f"The record of its {trials} is in {lab.root}"]
    label = f"{found.verdict}, {found.finding}"
    if not found.claims:
        why = history.all_results(lab.record)[-1].abandoned or found.reason
        return "\n".join([*lines, f"{label}: {why}"])
    if further := figures.next_step(found):
        lines.append(f"There, {further[0].lower()}{further[1:]}")
    if found.finding == "REFUTED" and answer.broken_guards(found.claims[0]):
        return "\n".join([*lines, f"{label}: {_sentence(found, args)}"])
    lines += _start_up_note(found)
    why = found.reason if found.finding == "UNCERTAIN" else figures.unseen(found.claims[0])
    return "\n".join([*lines, why, f"{label}: {_sentence(found, args)}"])
