"""How an experiment was run, gathered from the feed for the confound checklist."""

from collections.abc import Iterator, Sequence

from nightlab.contract.rules import SEALED_INPUTS
from nightlab.judge.confounds import Conduct, Drawn, Trial
from nightlab.machine.analysis.checks.evidence import Evidence
from nightlab.protocol.schema import Experiment
from nightlab.trials.spec import INFRA_RERUNS, STAGES, cases_digest

_CHANGES = {
    "protocol.revised": "the protocol was revised",
    "plan.set": "the plan was changed",
    "gate.overridden": "a gate was overridden",
}


def of(evidence: Evidence, experiment: Experiment) -> Conduct:
    seal, grants = evidence.confirmation.seal, evidence.protocol.front.trial
    trials = _trials(evidence, experiment)
    last = max((trial["closed_at"] for trial in trials), default=0)
    unconfined = any(trial.get("sandbox", "process") == "process" for trial in trials)
    ended = (event["data"] for event in evidence.in_run("job.done") if event["seq"] > last)
    reading = next((each for each in ended if each.get("environment")), {})
    shared = f"shared {', '.join(grants.write)} for writing" if grants.write else None
    return Conduct(
        trials=trials,
        drawn=_drawn(evidence, experiment),
        commands=experiment.arms,
        versions=seal.experiments[experiment.id].versions,
        tree=seal.tree,
        most_attempts=1 + INFRA_RERUNS,
        environment=seal.environment_digest,
        accepted_environments=_accepted_environments(evidence),
        last_environment=reading.get("environment"),
        changed=reading.get("changed", ()),
        unsealed_inputs=_unsealed_inputs(evidence, trials),
        touches=list(_touches(evidence, experiment, last)),
        online=grants.network or unconfined,
        shared_state="no sandbox kept one from leaving files for the next"
        if unconfined
        else shared,
        canaries=_canaries(evidence, experiment, trials),
    )


def _trials(evidence: Evidence, experiment: Experiment) -> Sequence[Trial]:
    """What was set at a trial's launch outranks whatever came back from it."""
    closed = {event["data"]["trial"]: event for event in evidence.in_run("trial.done")}
    return [
        {**done["data"], **data, **_task_as_cases(data), "closed_at": done["seq"]}
        for data in (event["data"] for event in evidence.in_run("trial.launch"))
        if data["exp"] == experiment.id and data.get("purpose") in STAGES
        if (done := closed.get(data["trial"]))
    ]


def _unsealed_inputs(evidence: Evidence, trials: Sequence[Trial]) -> str | None:
    seal, granted = evidence.confirmation.seal, evidence.protocol.front.trial.read
    if seal.rules < SEALED_INPUTS:
        return None
    if (digests := seal.environment.get("inputs")) is None:
        return "granted and git-ignored inputs were not sealed"
    if vast := [name for name, digest in digests.items() if digest is None]:
        return f"there are too many files to seal in {', '.join(vast)}"
    if granted and any(trial.get("node") for trial in trials):
        return f"the nodes' own copies of {', '.join(granted)} were not read"
    return None


def _task_as_cases(launch: Trial) -> Trial:
    return {"cases": launch["task"]} if "task" in launch else {}


def _canaries(evidence: Evidence, experiment: Experiment, trials: Sequence[Trial]) -> list[bool]:
    first = min((trial["closed_at"] for trial in trials), default=0)
    checked = (event["data"] for event in evidence.in_run("canary.checked") if event["seq"] > first)
    return [each["changed"] for each in checked if each["exp"] == experiment.id and each["answer"]]


def _drawn(evidence: Evidence, experiment: Experiment) -> dict[tuple[str, int], Drawn]:
    draw = evidence.confirmation.draw
    return {
        (unit.purpose, unit.index): Drawn(
            unit.seed,
            unit.arms,
            unit.task if unit.block is None else cases_digest(draw.block(experiment.id, unit)),
        )
        for unit in draw.all_units(experiment.id)
    }


def _accepted_environments(evidence: Evidence) -> set[str]:
    answers = (event["data"] for event in evidence.since_draw("gate.resolved"))
    approved = (each.get("about") or {} for each in answers if each["decision"] == "approved")
    return {about["environment"] for about in approved if "environment" in about}


def _touches(evidence: Evidence, experiment: Experiment, last: int) -> Iterator[str]:
    """Answering a gate, writing a note, and stopping or starting the lab touch no trial."""
    seeds = {unit.seed for unit in evidence.confirmation.draw.all_units(experiment.id)}
    for event in evidence.since_draw("trial.launch", *_CHANGES):
        data = event["data"]
        if event["seq"] > last:
            return
        if event["type"] in _CHANGES:
            yield _CHANGES[event["type"]]
        elif "purpose" not in data and data.get("seed") in seeds:
            yield f"trial {data['trial']} was opened by hand on the sealed seed {data['seed']}"
