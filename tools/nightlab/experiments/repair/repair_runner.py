"""A repair trial on the lab's side: the procedure that it sends, and the result that it records."""

import re
import threading
from collections.abc import Mapping
from pathlib import Path
from random import Random
from weakref import WeakKeyDictionary

from nightlab.contract import layout
from nightlab.contract.errors import LabError
from nightlab.contract.events.base import replace
from nightlab.contract.events.trials import TrialResult
from nightlab.contract.rules import AGENTS_OWN_TIME
from nightlab.experiments.base import SEEDS
from nightlab.experiments.repair import pools, trace
from nightlab.experiments.repair.procedure import RepairOutcome, RepairProcedure
from nightlab.experiments.repair.spec import RepairSpec
from nightlab.experiments.repair.subjects import registry
from nightlab.experiments.repair.subjects.base import Subject, SubjectSpec
from nightlab.experiments.repair.trace import Trace
from nightlab.protocol.settings import Grants
from nightlab.record import dotenv, files
from nightlab.trials.attempt import INTERRUPTED, Attempt
from nightlab.trials.spec import TrialSpec
from nightlab.trials.workspace import Workspace

_RUNNERS: WeakKeyDictionary[Workspace, dict[str, "RepairRunner"]] = WeakKeyDictionary()
_MAKING = threading.Lock()
_CAPS = ("tokens", "seconds", "usd")


def granted_subject(spec: SubjectSpec, grants: Grants, root: Path) -> Subject:
    """The protocol's grants say all that a trial reaches, and the checks go by them."""
    if spec.url and not grants.network:
        raise LabError(
            "must grant `trial.network: true`, for the agent under test.", layout.PROTOCOL
        )
    if missing := [name for name in _variables_of(spec) if name not in grants.env]:
        message = f"must list {', '.join(missing)} under `trial.env`, for the agent under test."
        raise LabError(message, layout.PROTOCOL)
    return registry.subject(spec, root)


def _variables_of(spec: SubjectSpec) -> list[str]:
    return [*re.findall(r"\$\{?(\w+)", f"{spec.url} {spec.server}"), *filter(None, [spec.key])]


def perform(experiment: RepairSpec, attempt: Attempt) -> TrialResult:
    workspace = attempt.workspace
    with _MAKING:
        runners = _RUNNERS.setdefault(workspace, {})
        if experiment.id not in runners:
            try:
                runners[experiment.id] = RepairRunner(experiment, workspace)
            except LabError as error:  # a setting to fix, so a rerun would be of no use
                return replace(attempt.blank, status="failed", note=str(error))
    return runners[experiment.id].perform(attempt)


class RepairRunner:
    def __init__(self, experiment: RepairSpec, workspace: Workspace) -> None:
        root = workspace.record.root
        self._experiment, self._pool = experiment, pools.opened(experiment, workspace.record)
        self._harnesses = {
            each: granted_subject(each, workspace.grants, root).harness
            for each in experiment.agents
        }
        self._variables: Mapping[str, str] = dotenv.variables(root)

    def perform(self, attempt: Attempt) -> TrialResult:
        spec, procedure = attempt.spec, self._procedure(attempt.spec)
        outcome = attempt.carry_out(procedure)
        told, result = outcome.trace, _ruled(attempt.blank, outcome, procedure.agent)
        told.fault = result.note
        digest = trace.save(self._pool.folder, told)
        attempt.output.add("stdout", f"{told.outline()}Trace {digest}\n".encode())
        result = _summed_up(replace(result, trace=digest), told, outcome.seconds)
        if result.status != "ok" or spec.rules < AGENTS_OWN_TIME:
            return result
        own = {
            "agent_seconds": round(max(told.seconds["agent"] - outcome.excused, 0), 4),
            "errors": float(sum(bool(step.error) for step in told.steps)),
        }
        return replace(result, scores={**result.scores, **own})

    def _procedure(self, spec: TrialSpec) -> RepairProcedure:
        pool, caps, known = self._pool, self._experiment.caps, self._variables
        task = pools.by_key(pool, spec.task) if spec.task else pools.for_smoke(pool)
        agent = self._experiment.subject_of(spec.arm)
        seed = Random(f"{spec.seed} {spec.rerun}").choice(SEEDS)
        return RepairProcedure(
            pool.folder,
            pool.paths(task),
            agent,
            {name: known[name] for name in _variables_of(agent) if name in known},
            spec.command,
            caps.model_copy(update={"seconds": spec.time_limit or caps.seconds}),
            Trace(pools.key(task), spec.arm, seed, self._harnesses[agent]),
        )


def _ruled(blank: TrialResult, outcome: RepairOutcome, agent: SubjectSpec) -> TrialResult:
    told = outcome.trace
    if outcome.status == "interrupted":
        return replace(blank, status="infra", note=INTERRUPTED, interrupted=True, killed=True)
    never_answered = agent.model and all(call.error for call in told.model_calls)
    if blank.purpose == "smoke" and never_answered and told.ending in _CAPS:
        note = f"{agent.model} gave no answer within `caps.{told.ending}`. Raise that"
        return replace(blank, status="failed", note=note)
    return replace(blank, status=outcome.status, note=told.fault)


def _summed_up(result: TrialResult, told: Trace, seconds: float) -> TrialResult:
    calls = told.model_calls
    used = replace(
        result,
        seconds=round(seconds, 4),
        tokens=sum(call.input_tokens + call.output_tokens for call in calls),
        cost_usd=sum(call.cost_usd or 0 for call in calls),
        unpriced_tokens=sum(c.input_tokens + c.output_tokens for c in calls if c.cost_usd is None),
        models=sorted({call.model for call in calls if call.model}),
        fingerprints=sorted({call.fingerprint for call in calls if call.fingerprint}),
    )
    if result.status != "ok":
        return used
    scores = {
        "repaired": told.repaired,
        "claimed": told.claimed,
        "verified": told.verified,
        "turns": len(told.steps),
        "capped": told.ending in _CAPS,
        "discarded": len(told.discarded),
        "overhead": round(seconds - sum(told.seconds.values()), 4),
    }
    return replace(
        used,
        scores={name: float(value) for name, value in scores.items() if value is not None},
        output=files.sha256(told.outline().encode())[:16],
    )
