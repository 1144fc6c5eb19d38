"""Setting a run's plan, and holding each hypothesis to what its first plan said of it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from nightlab.contract import layout
from nightlab.contract.clock import timestamp
from nightlab.contract.errors import LabError
from nightlab.contract.events.project import PhaseEntered
from nightlab.contract.events.runs import GateOverridden, NumericGate, PlanSet
from nightlab.contract.phases import UNSEALED_PHASES
from nightlab.experiments.registry import named, spec_for
from nightlab.machine.sealing import objections
from nightlab.machine.study import current, gates
from nightlab.machine.study.lab import Lab
from nightlab.protocol.criteria import Objection
from nightlab.protocol.document import Protocol, parts_of
from nightlab.protocol.plan import Plan, compile_plan
from nightlab.protocol.schema import CONTROL, Experiment
from nightlab.protocol.units import Form
from nightlab.record import files, strict_json
from nightlab.record.store import Record
from nightlab.record.strict_json import Json
from nightlab.record.view import View
from nightlab.report import history


@dataclass(frozen=True)
class Override:
    hypothesis: str
    old: Experiment
    new: Experiment
    replaces: bool
    """False if `old` may just be gone, and `new` another experiment."""

    @property
    def changed(self) -> list[str]:
        return _changes(self.old, self.new) or ["experiments"]

    def words(self) -> str:
        old, new = (f"{each.metric} {each.gate.words()}" for each in (self.old, self.new))
        gate = f" (from {old} to {new})" if old != new else ""
        return f"{self.hypothesis} changes its {' and '.join(self.changed)}{gate}."


def _gate(each: Experiment) -> NumericGate:
    gate = each.gate
    return {"metric": each.metric, "direction": gate.direction, "value": gate.value, "of": gate.of}


def _binding(experiment: Experiment) -> Json:
    return {
        "metric": experiment.metric,
        "gate": experiment.gate.model_dump(include={"direction", "value", "of"}),
        "unit": experiment.forms.get(experiment.metric, Form()).unit,
        "guards": sorted(guard.words() for guard in experiment.guards),
        "control": experiment.arms.get(CONTROL) if len(experiment.arms) > 1 else None,
        "scorer": experiment.scorer,
        **named(experiment.type).binds(experiment),
    }


def _changes(old: Experiment, new: Experiment) -> list[str]:
    """A check on the measurement may be added freely, and from then on it binds too."""
    was, now = _binding(old) | _checks(old), _binding(new) | _checks(new)
    return [key for key in was if was[key] != now.get(key)]


def _checks(experiment: Experiment) -> Json:
    declared = experiment.model_dump(include={"control_floor", "bound", "range"})
    declared |= {f"pattern for {n}": form.pattern or None for n, form in experiment.forms.items()}
    declared["placebo"] = experiment.arms.get(experiment.placebo or "")
    return {key: value for key, value in declared.items() if value is not None}


def _testing(plan: Plan, hypothesis: str) -> list[Experiment]:
    return [each for each in plan.by_hypothesis if each.hypothesis == hypothesis]


def _overrides(record: View, plan: Plan) -> Iterator[Override]:
    """A hypothesis may gain an experiment, since all must give GO. It may not lose or alter one."""
    earlier = [current.plan_of(record, event) for event in reversed(current.plans(record))]
    for hypothesis in dict.fromkeys(each.hypothesis for each in plan.by_hypothesis):
        now = _testing(plan, hypothesis)
        unmatched = list(now)
        before: list[Experiment]
        before = next(filter(None, (_testing(each, hypothesis) for each in earlier)), [])
        for old in before:
            if kept := next((new for new in unmatched if not _changes(old, new)), None):
                unmatched.remove(kept)
            else:
                new = next((each for each in now if each.id == old.id), now[0])
                yield Override(hypothesis, old, new, new.id == old.id or len(before) == 1)


def _still_open(protocol: Protocol, done: set[str], draft: Json | None) -> Protocol:
    """The protocol without its settled hypotheses, but for those that the draft takes up again."""
    entries = draft.get("experiments") if draft else None
    drafted = (
        [entry for entry in entries if isinstance(entry, dict)] if isinstance(entries, list) else []
    )
    merged = (protocol.spelled.get(str(entry.get("id")), {}) | entry for entry in drafted)
    done = done - {str(part.get("hypothesis")) for entry in merged for part in parts_of(entry)}
    return replace(
        protocol,
        hypotheses={key: value for key, value in protocol.hypotheses.items() if key not in done},
        spelled={k: rest for k, v in protocol.spelled.items() if (rest := _without(v, done))},
    )


def what_is_left(record: View, draft: Json | None = None, name: str = layout.PLAN) -> Plan:
    """If nothing is, the whole protocol's plan, which the owner must then want."""
    protocol, measured = current.protocol(record), current.measured(record)
    done = current.closed(record)

    def compiled(part: Protocol) -> Plan:
        plan = compile_plan(part, draft, spec_for, name)
        due = (each for each in plan.measurements if current.digest_of(each) not in measured)
        return replace(plan, measurements=tuple(due))

    left = compiled(_still_open(protocol, done, draft))
    return left if left.everything else compiled(protocol)


def _without(entry: Json, done: set[str]) -> Json | None:
    """What is left of a spelled experiment once these hypotheses are settled."""
    parts = [part for part in parts_of(entry) if part.get("hypothesis") not in done]
    if len(parts) in (0, len(parts_of(entry))):
        return entry if parts else None
    kept = [{**part["comparisons"][0], "hypothesis": part["hypothesis"]} for part in parts]
    return {**entry, "hypothesis": parts[0]["hypothesis"], "comparisons": kept}


def _owner_spelled(record: View, override: Override) -> set[str]:
    """The keys that are the owner's own, given in a revision that they wrote or approved."""
    protocol = current.protocol(record)
    if current.owners_protocol(record) != protocol:
        return set()
    spelled = set(protocol.spelled.get(override.new.id, {}))
    if "arms" in spelled:  # the owner has written the experiment, so what it lacks is meant too
        spelled |= {
            "control",
            "baseline",
            "refs",
            "comparisons",
            "factors",
            *_checks(override.old),
        } - _checks(override.new).keys()
    return spelled


def _fixed(record: Record, plan: Plan, override: Override) -> set[str]:
    """The keys whose change answers an objection, as when a pilot shows the metric's scale."""
    if not override.replaces:
        return set()
    others = [each for each in _testing(plan, override.hypothesis) if each != override.new]
    return objections.fixed(record, override.old, override.new, others)


def _needing_the_owner(lab: Lab, plan: Plan, overrides: Sequence[Override]) -> list[str]:
    record = lab.record
    if lab.is_owner:
        return []
    found = [
        each.words()
        for each in overrides
        if set(each.changed) - _owner_spelled(record, each) - _fixed(record, plan, each)
    ]
    began = record.this_run(PhaseEntered)[:1]
    aside = history.set_aside(record).keys() & {each.hypothesis for each in plan.by_hypothesis}
    found += [f"{name} was set aside, and this would test it again." for name in sorted(aside)]
    if not (began and began[0].vouched):
        again = sorted(
            current.settled(record).intersection(each.hypothesis for each in plan.by_hypothesis)
        )
        found += [f"{hypothesis} is settled, and this would test it again." for hypothesis in again]
    return found


def set_plan(
    lab: Lab, draft: Json | None, name: str, *, ask: bool, reason: str = ""
) -> Plan | None:
    """Returns the plan, or None if `ask` has put it to the owner at a gate."""
    record = lab.record
    with lab.transaction() as tx:
        lab.require_phase("set the plan", *UNSEALED_PHASES, despite_gate=lab.is_owner)
        lab.require_no_job_in_hand("set the plan")
        run, revision = lab.state["run"], lab.state["revision"]
        plan = what_is_left(record, draft, name)
        # The protocol's own plan, with no model to complete it, is left to the seal's question.
        fixable = draft is not None or ask or (objections.can_fix(lab) and not lab.is_owner)
        found = objections.unanswered(record, plan.experiments)
        wrong = [each for each in found if each.clear and fixable]
        if current.plan_event(record) and current.plan(record) == plan and not (ask and wrong):
            return plan
        overrides = list(_overrides(record, plan))
        changes = _needing_the_owner(lab, plan, overrides)
        digest = gates.digest_of("plan", plan.to_json(run, revision, ""))
        if (wrong or changes) and not gates.is_approved(lab, digest):
            _put_to_owner(lab, wrong, changes, digest, reason, ask=ask)
            return None
        for override in overrides:
            why = "The owner made or approved the change."
            if set(override.changed) <= _fixed(record, plan, override):
                why = "The earlier plan did not clearly say what the criterion says."
            tx.emit(override.words(), GateOverridden(
                hypothesis=override.hypothesis, old=_gate(override.old), new=_gate(override.new),
                changed=override.changed, run=run, reason=reason or why,
            ))  # fmt: skip
        record_plan(lab, plan, name, digest)
    return plan


def record_plan(lab: Lab, plan: Plan, name: str = layout.PLAN, approval: str = "") -> None:
    record, run = lab.record, lab.state["run"]
    with lab.transaction() as tx:
        text = strict_json.pretty(plan.to_json(run, lab.state["revision"], timestamp()))
        number = len(record.milestones(PlanSet, run=run)) + 1
        kept = f"{layout.run(run)}/plan-{number}.json"
        for path in (kept, layout.PLAN):
            tx.write_verbatim(path, text, name)
        ids = [experiment.id for experiment in plan.everything]
        tx.emit(f"Planned {', '.join(ids)}", PlanSet(file=kept, approval=approval))
        tx.also_commit += _draft_missing_specs(lab, plan, current.protocol(record))


def _put_to_owner(
    lab: Lab,
    wrong: Sequence[Objection],
    changes: Sequence[str],
    digest: str,
    reason: str,
    *,
    ask: bool,
) -> None:
    summary = " ".join([*(each.text for each in wrong), *changes])
    if refused := gates.rejection(lab, digest):
        raise LabError(f"{summary} {refused} Keep to what the protocol and the first plan say.")
    if not ask:
        raise LabError(
            f"{summary} Fix the draft. If it is right as it stands, only the owner can say so: "
            'run this again with `--ask --reason "…"`.'
        )
    shown = objections.fitting(wrong)
    question = " ".join(["Accept this plan?", *(each.text for each in shown), *changes, reason])
    gates.request(lab, "question", question, digest, objections.about(shown))


def _draft_missing_specs(lab: Lab, plan: Plan, protocol: Protocol) -> list[str]:
    written = []
    for experiment in plan.experiments:
        path = plan.spec(experiment.id, lab.state["run"])
        if not (lab.root / path).exists():
            text = _spec(experiment, protocol, lab.state["run"])
            files.replace(lab.root / path, lab.record.redactor.text(text).encode())
            written.append(path)
    return written


def _spec(experiment: Experiment, protocol: Protocol, run: int) -> str:
    hypothesis, paired = protocol.hypotheses[experiment.hypothesis], len(experiment.arms) > 1
    arms = "".join(f"- {arm}: `{command.strip()}`\n" for arm, command in experiment.arms.items())
    guards = "".join(f"- Guard: {guard.words(control=paired)}\n" for guard in experiment.guards)
    kills = "; ".join(rule.words() for rule in experiment.kill) or "the time limit alone"
    return f"""\
# {experiment.id}

- Run: {run}
- Hypothesis under test: {hypothesis.id}: {hypothesis.statement}
- Question: does it meet its criterion? {hypothesis.criterion}

## Design
{arms}
## Pre-registration
As first planned. plan.json binds, and has any later change.

- GO gate: {experiment.metric} {experiment.gate.words(control=paired)}
{guards}- Kill criteria: {kills}
- Budget: {experiment.units or "a sized number of"} units in each of two stages
- Prediction: logged in the pilot phase

## Trials
`lab trial list --exp {experiment.id}`

## Result
See summary.md of this run.
"""
