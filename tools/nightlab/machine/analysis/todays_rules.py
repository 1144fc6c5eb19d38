"""Judging again what an earlier version of the rules has settled. The stored finding stands."""

import re
from collections import deque
from dataclasses import replace
from functools import partial

from nightlab.contract import layout
from nightlab.contract.errors import LabError
from nightlab.contract.events import base
from nightlab.contract.events.runs import RunDone, RunSealed
from nightlab.contract.events.trials import TrialResult
from nightlab.contract.rules import CURRENT, PIPEFAIL, WHOLE_LABELS
from nightlab.judge.results import WeakerFinding
from nightlab.machine.analysis import results
from nightlab.machine.running.metric_units import MetricUnits
from nightlab.machine.sealing.confirmation import Confirmation
from nightlab.protocol.schema import Experiment
from nightlab.protocol.units import Form
from nightlab.record import files
from nightlab.record.view import View
from nightlab.report import history
from nightlab.trials import pipes
from nightlab.trials.printed import Lines
from nightlab.trials.reading.reader import WholeLabelReader
from nightlab.trials.reading.version1 import FirstReader
from nightlab.trials.spec import STAGES, own_output, scores_digest

_CRASH = re.compile(
    r"^(?:Traceback \(most recent call last\)|Killed$|Aborted|Segmentation fault|.*out of memory)",
    re.MULTILINE,
)
# A log holds both streams, and these go to the one that is never read.
_PROGRESS_BAR = re.compile(r"^.*\[\d+:\d\d(?::\d\d)?[<,].*$", re.MULTILINE)


def weaker(record: View) -> list[WeakerFinding]:
    """The findings that today's rules would not give, on what the record holds of their trials."""
    if all(each.rules == CURRENT for each in record.milestones(RunSealed)):
        return []
    found = []
    for run, version in {each.results.run: each for each in history.versions(record)}.items():
        settled = {h.id: h.finding for h in version.results.hypotheses if h.finding != "UNCERTAIN"}
        sealed = history.seal_of(record, run)
        if not (settled and sealed) or sealed.rules == CURRENT:
            continue
        done, changes = record.latest(RunDone, run=run), dict[str, str]()
        assert done
        events, today = history.events_before(record, done), partial(_as_today, record, changes)
        for now in results.compute(record, events, record.state["seq"], today).hypotheses:
            if now.id in settled and now.finding != settled[now.id]:
                causes = (changes.get(claim.claim.experiment) for claim in now.claims)
                reason = next(filter(None, causes), now.reason)
                found.append(WeakerFinding(run, now.id, settled[now.id], now.finding, reason))
    return found


def _as_today(record: View, changes: dict[str, str], sealed: Confirmation) -> Confirmation:
    """`changes` gains, by experiment, why a trial would now fail, or else change its unit."""
    seal, trials, converted = sealed.seal, [], dict[str, str]()
    scales = {each.id: MetricUnits(each) for each in sealed.plan.experiments}
    for trial in (each for each in sealed.results if each.purpose in STAGES):
        now = trial
        if trial.status == "ok":
            log = f"{layout.trial(trial.event['run'], trial.trial)}/console.log"
            console, experiment = files.read_untrusted(record.root, log), sealed.plan.get(trial.exp)
            read = _again(trial, experiment, console, seal.rules)
            now = scales[trial.exp].aligned(read)
            for name, unit in now.measured_in.items():
                if (printed := read.measured_in.get(name)) != unit:
                    both = f"{name} in different units ({printed} and {unit})"
                    converted[trial.exp] = f"The trials printed {both}, which were read as one."
        if now.status != trial.status:
            changes.setdefault(trial.exp, f"Trial {trial.trial} of {trial.arm} {now.note}.")
        trials.append(now)
    changes |= converted | changes
    experiments = {
        name: each.model_copy(
            update={
                "claims": [replace(c, claim=replace(c.claim, rules=CURRENT)) for c in each.claims]
            }
        )
        for name, each in seal.experiments.items()
    }
    seal = seal.model_copy(update={"rules": CURRENT, "experiments": experiments})
    return replace(sealed, seal=seal, results=trials)


def _again(trial: TrialResult, experiment: Experiment, console: str, rules: int) -> TrialResult:
    piped = pipes.has_pipe(experiment.arms.get(trial.arm, ""))
    if rules < PIPEFAIL and piped and _CRASH.search(console):
        return base.replace(trial, status="failed", note="shows a crash inside its pipe in its log")
    if rules >= WHOLE_LABELS or not trial.printed:
        return trial
    text = _PROGRESS_BAR.sub("", Lines().finished(console.encode() + b"\n"))
    then = FirstReader(trial.printed)
    now = WholeLabelReader(
        {name: experiment.forms.get(name, Form()) for name in trial.printed}, arm=trial.arm
    )
    for reader in (then, now):
        deque(reader.take("stdout", text), maxlen=0)
    # Any other score came from a file, or from a part of the output that the log does not hold.
    logged = [name for name in trial.printed if then.values.get(name) == trial.scores[name]]
    try:
        read = {name: now.metric(name) for name in logged}
    except LabError as error:
        return base.replace(trial, status="failed", note=str(error))
    scores = {**trial.scores, **{name: each.value for name, each in read.items()}}
    units = {name: each.unit for name, each in read.items() if each.unit}
    output = own_output(trial) or scores_digest(scores)
    return base.replace(trial, scores=scores, printed=logged, measured_in=units, output=output)
