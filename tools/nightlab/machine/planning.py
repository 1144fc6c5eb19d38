"""Setting a run's plan, and holding each hypothesis to what its first plan said of it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from nightlab.contract import layout
from nightlab.contract.clock import timestamp
from nightlab.contract.errors import LabError
from nightlab.contract.phases import UNSEALED_PHASES
from nightlab.experiments.registry import named, spec_for
from nightlab.machine import current, gates
from nightlab.machine.lab import Lab
from nightlab.protocol import criteria
from nightlab.protocol.document import Protocol
from nightlab.protocol.plan import Plan, compile_plan
from nightlab.protocol.schema import CONTROL, Experiment
from nightlab.protocol.units import Form
from nightlab.record import files, strict_json
from nightlab.record.strict_json import Json
from nightlab.record.view import View


@dataclass(frozen=True)
class Override:
    hypothesis: str
    old: Experiment
    new: Experiment

    @property
    def changed(self) -> list[str]:
        return _changes(self.old, self.new) or ["experiments"]

    def words(self) -> str:
        old, new = (f"{each.metric} {each.gate.words()}" for each in (self.old, self.new))
        gate = f" (from {old} to {new})" if old != new else ""
        return f"{self.hypothesis} changes its {' and '.join(self.changed)}{gate}."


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
    return [each for each in plan.experiments if each.hypothesis == hypothesis]


def _overrides(record: View, plan: Plan) -> Iterator[Override]:
    """A hypothesis may gain an experiment, since all must give GO. It may not lose or alter one."""
    earlier = [current.plan_of(record, event) for event in reversed(current.plans(record))]
    for hypothesis in dict.fromkeys(each.hypothesis for each in plan.experiments):
        now = _testing(plan, hypothesis)
        unmatched = list(now)
        for old in next(filter(None, (_testing(each, hypothesis) for each in earlier)), []):
            if kept := next((new for new in unmatched if not _changes(old, new)), None):
                unmatched.remove(kept)
            else:
                yield Override(hypothesis, old, next((e for e in now if e.id == old.id), now[0]))


def _still_open(protocol: Protocol, done: set[str], draft: Json | None) -> Protocol:
    """The protocol without its settled hypotheses, but for those that the draft takes up again."""
    entries = draft.get("experiments") if draft else None
    drafted = (
        [entry for entry in entries if isinstance(entry, dict)] if isinstance(entries, list) else []
    )
    merged = (protocol.spelled.get(str(entry.get("id")), {}) | entry for entry in drafted)
    done = done - {str(entry.get("hypothesis")) for entry in merged}
    if done >= protocol.hypotheses.keys():
        return protocol
    return replace(
        protocol,
        hypotheses={key: value for key, value in protocol.hypotheses.items() if key not in done},
        spelled={k: v for k, v in protocol.spelled.items() if v.get("hypothesis") not in done},
    )


def _owner_spelled(record: View, override: Override) -> bool:
    """Whether the change is the owner's own, made in a revision that they wrote or approved."""
    protocol = current.protocol(record)
    if current.owners_protocol(record) != protocol:
        return False
    spelled = set(protocol.spelled.get(override.new.id, {}))
    if "arms" in spelled:  # the owner has written the experiment, so what it lacks is meant too
        spelled |= {"control", *_checks(override.old)} - _checks(override.new).keys()
    last_plan = current.plans(record)[-1]
    if last_plan["revision"] < protocol.front.revision and not criteria.unheld(
        protocol, [override.new]
    ):
        spelled |= (
            {"gate"} if criteria.unheld(replace(protocol, spelled={}), [override.old]) else set()
        )
    return set(override.changed) <= spelled


def _objections(lab: Lab, plan: Plan, overrides: Sequence[Override]) -> list[str]:
    """What in a plan only the owner can let through."""
    record = lab.record
    found = criteria.unheld(current.protocol(record), plan.experiments)
    if lab.is_owner:
        return found
    found += [each.words() for each in overrides if not _owner_spelled(record, each)]
    began = record.this_run("phase.enter")[:1]
    if not (began and began[0]["data"].get("vouched")):
        again = sorted(
            current.settled(record).intersection(each.hypothesis for each in plan.experiments)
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
        protocol = _still_open(current.protocol(record), current.settled(record), draft)
        plan = compile_plan(protocol, draft, spec_for, name)
        if current.plan_event(record) and current.plan(record) == plan:
            return plan
        overrides = list(_overrides(record, plan))
        digest = gates.digest_of("plan", plan.to_json(run, revision, ""))
        if (objections := _objections(lab, plan, overrides)) and not gates.is_approved(lab, digest):
            _put_to_owner(lab, objections, digest, reason, ask=ask)
            return None
        for override in overrides:
            tx.emit("gate.overridden", override.words(), {
                "hypothesis": override.hypothesis,
                "old": {"metric": override.old.metric, **_binding(override.old)["gate"]},
                "new": {"metric": override.new.metric, **_binding(override.new)["gate"]},
                "changed": override.changed,
                "run": run,
                "reason": reason or "The owner made or approved the change.",
            })  # fmt: skip
        text = strict_json.pretty(plan.to_json(run, revision, timestamp()))
        number = len(record.milestones("plan.set", run=run)) + 1
        kept = f"{layout.run(run)}/plan-{number}.json"
        for path in (kept, layout.PLAN):
            tx.write_verbatim(path, text, name)
        ids = [experiment.id for experiment in plan.experiments]
        tx.emit("plan.set", f"Planned {', '.join(ids)}", {"file": kept, "approval": digest})
        tx.also_commit += _draft_missing_specs(lab, plan, protocol)
    return plan


def _put_to_owner(
    lab: Lab, objections: Sequence[str], digest: str, reason: str, *, ask: bool
) -> None:
    summary = " ".join(objections)
    if refused := gates.rejection(lab, digest):
        raise LabError(f"{summary} {refused} Keep to what the protocol and the first plan say.")
    if not ask:
        raise LabError(
            f"{summary} Mend the draft. If it is right as it stands, only the owner can say so: "
            'run this again with `--ask --reason "…"`.'
        )
    gates.request(lab, "question", f"Accept this plan? {summary} {reason}", digest)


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
plan.json binds; this restates it.

- GO gate: {experiment.metric} {experiment.gate.words(control=paired)}
{guards}- Kill criteria: {kills}
- Budget: {experiment.units or "a sized number of"} units in each of two stages
- Prediction: logged in the pilot phase

## Trials
`lab trial list --exp {experiment.id}`

## Result
See summary.md of this run.
"""
