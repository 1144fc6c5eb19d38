"""Where a plan may not say what the Success criteria say, and what the owner has answered."""

from collections.abc import Sequence
from dataclasses import replace

from nightlab.contract.errors import LabError
from nightlab.contract.events.gates import GateResolved, GateSubject
from nightlab.machine.sealing.exploration import Explored
from nightlab.machine.study import current, gates
from nightlab.machine.study.lab import Lab
from nightlab.protocol import criteria
from nightlab.protocol.criteria import Objection
from nightlab.protocol.document import Protocol
from nightlab.protocol.schema import Experiment
from nightlab.record import strict_json
from nightlab.record.store import Record
from nightlab.report import history

_ROOM = gates.MAX_TEXT_CHARS - 200
"""For objections, beside the rest of a question."""


def unanswered(
    record: Record, experiments: Sequence[Experiment], scores: criteria.Scores | None = None
) -> list[Objection]:
    """An approval holds, in later runs too, while the criterion and the plan's term stay."""
    answers = (each for each in record.milestones(GateResolved) if each.decision == "approved")
    approved = {key for each in answers if each.about for key in each.about.get("criteria", ())}
    found = criteria.objections(_as_approved(record), experiments, scores or _scores(record))
    return [each for each in found if _key(each) not in approved]


def _key(objection: Objection) -> str:
    return gates.digest_of(objection.point)[:16]


def _as_approved(record: Record) -> Protocol:
    """A gate that an agent's revision spells out does not outrank the owner's words."""
    protocol, owners = current.protocol(record), current.owners_protocol(record)
    spelled = {
        name: {k: v for k, v in entry.items() if owners.spelled.get(name, {}).get(k) == v}
        if _is_owners(entry.get("hypothesis"), protocol, owners)
        else entry
        for name, entry in protocol.spelled.items()
    }
    return replace(protocol, spelled=spelled)


def _is_owners(hypothesis: object, protocol: Protocol, owners: Protocol) -> bool:
    now, then = (each.hypotheses.get(str(hypothesis)) for each in (protocol, owners))
    return now is None or (then is not None and now.criterion == then.criterion)


def _scores(record: Record) -> criteria.Scores:
    """Of the code as it stands. Smoke trials may be cut short, so a pilot's come first."""
    if current.plan_event(record) is None:
        return {}
    explored, scores = Explored(record), dict[tuple[str, str], Sequence[float]]()
    for experiment in explored.plan.experiments:
        for purpose in ("smoke", "pilot"):
            trials = [t for t in explored.current(experiment, purpose) if t.status == "ok"]
            scores |= criteria.scores_of(experiment.id, [trial.scores for trial in trials])
    return scores


def fixed(
    record: Record, old: Experiment, new: Experiment, others: Sequence[Experiment]
) -> set[str]:
    """Those of `gate` and `guards` in which `new` changes nothing but what is objected to."""
    if _reworded_by_an_agent(record, old.hypothesis):
        return set()
    old = old.model_copy(update={"id": new.id})
    faults = [each.term for each in unanswered(record, [old, *others])]
    was, now = (set(criteria.terms(current.protocol(record), each)) for each in (old, new))
    unfaulted = {term.is_gate for term in was - now if term not in faults}
    if len(now - was) > len(faults):
        return set()
    return {key for key in ("gate", "guards") if faults and (key == "gate") not in unfaulted}


def _reworded_by_an_agent(record: Record, hypothesis: str) -> bool:
    revisions = history.revisions(record)
    last = max(i for i, each in enumerate(revisions) if current.is_owners(each))
    stated = (history.protocol_of(record, e).hypotheses.get(hypothesis) for e in revisions[last:])
    return len({each.criterion for each in stated if each}) > 1


def fitting(found: Sequence[Objection]) -> Sequence[Objection]:
    """The first few, which one question shows whole. An approval covers only what was shown."""
    count = 1
    while found[count:] and len(strict_json.line(words(found[: count + 1]))) <= _ROOM:
        count += 1
    return found[:count]


def words(found: Sequence[Objection]) -> str:
    return " ".join(each.text for each in found)


def about(shown: Sequence[Objection]) -> GateSubject:
    return {"criteria": [_key(each) for each in shown]}


def can_fix(lab: Lab) -> bool:
    """Whether this phase has a model, which can put a wrong plan right without the owner."""
    return lab.host.conf.agent_for(lab.state["phase"]) != "builtin"


def require_answered(lab: Lab) -> None:
    """Before the seal, when trials have shown each metric's scale."""
    found = unanswered(lab.record, current.plan(lab.record).experiments)
    if not found:
        return
    fix = "Fix the plan with `lab plan set @drafts/plan.json`"
    has_a_model = can_fix(lab)
    if has_a_model and (wrong := [each for each in found if each.clear]):
        raise LabError(
            f'{words(fitting(wrong))} {fix}. If it is right as it stands, add `--ask --reason "…"`.'
        )
    otherwise = (
        "reject, and give the right condition as the note"
        if has_a_model
        else "first spell it out in a revision (`lab protocol activate`), and then approve. "
        "A no abandons the run"
    )
    shown = fitting(found)
    gates.ensure_approved(
        lab,
        gates.digest_of("criteria", about(shown)),
        f"Does the plan say what you mean? {words(shown)} Approve to seal it so; or {otherwise}.",
        otherwise=f'{fix}, or run `lab run abandon --reason "…"`.',
        about=about(shown),
    )
