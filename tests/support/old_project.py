"""A project of format 1.3, made up from that format's description."""

import json
from itertools import pairwise

from nightlab.contract.phases import PHASES
from support.study import HANDOFF, SCORE_SCRIPT, Study

CLOSED, KILLED, OPEN = "20260102T0900-0a1b", "20260102T0930-2c3d", "20260102T1000-4e5f"
TS = "2026-01-02T09:00:00Z"
MODELS = {"started_with": "opus", "by_phase": {"init": ["opus"]}, "sources": ["transcript"]}

PROTOCOL = """\
---
id: old-study
title: "An older study"   # shown on the site
kind: research
revision: 1
status: active
autonomy: auto
budgets:
  max_wall_clock_per_trial: "10m"
  total_gpu_hours: 0
  money_usd: 0
created: 2026-01-01
updated: 2026-01-01
---

## Idea
Try a treatment.
## Questions
Does it help?
## Hypotheses
- **H1**: The treatment helps.
## Success criteria
- **H1**: The score is at least 0.1 higher than the control's.
## Prior & related work
None.
## Experiment sketch
- **exp01** — The treatment against the control.
## Guardrails
None.
## Out of scope
The rest.
## Changelog
- **rev1** (2026-01-01) — First.
"""

PLAN = {
    "run": 1, "revision": 1, "generated_at": TS,
    "experiments": [{
        "id": "exp01", "slug": "treat", "hypothesis": "H1",
        "primary_metric": "the gain in score over the control",
        "gate": {"value": 0.1, "direction": ">=", "unit": "points"},
        "baselines": ["no treatment"], "kill_criteria": ["the loss is NaN"],
        "budget": {"max_wall_clock": "10m", "trials": 3},
        "spec": "runs/r001/specs/exp01_treat.md",
    }],
}  # fmt: skip

CONF = "".join(f"{name}=opus\n" for name in (*PHASES, "orchestrator", "supervise")) + (
    "permission_mode=auto\nmax_turns=150\nsupervise_interval_sec=1800\nwakeup_max_sec=3300\n"
    "watch_poll_sec=60\npush=false\n"
)
_HOOK = {"hooks": [{"type": "command", "command": ".claude/hooks/stop.sh"}]}
_OLD_SCRIPT = "#!/bin/sh\necho 'format 1.3' >&2; exit 1\n"


def _trial(study, trial, outcome):
    folder = f"runs/r001/trials/{trial}"
    config = {
        "format": "1.3", "trial_id": trial, "exp_id": "exp01", "run": 1, "revision": 1,
        "phase": "execute", "start_time": TS, "spec": "", "command": "sh code/score.sh 0.9",
        "seed": 7, "argv": [], "cwd": ".", "git_commit": "no-git", "git_dirty": False,
        "hardware": {"cpu_count": 2}, "packages": {"python": "3.11"}, "config": {"seed": 7},
        **({"ended_at": TS, "outcome": outcome} if outcome else {}),
    }  # fmt: skip
    study.write(f"{folder}/config.json", json.dumps(config, indent=2))
    study.write(f"{folder}/results.jsonl", f'{{"ts":"{TS}","score":0.9}}\n')
    study.write(f"{folder}/console.log", "")
    if outcome:
        study.write(f"{folder}/summary.md", "- status: completed\n")
    verdict = "GO" if outcome == "done" else ""
    return f"| 1 | exp01 | {trial} | {outcome or 'running'} | {verdict} | `{folder}` |  |\n"


def _events(phase, trials, gate, concluded):
    about = {"exp": "exp01"}
    yield "project.created", {"kind": "research", "revision": 1}
    yield "session.start", {"requested": "opus", "requested_source": "conf"}
    yield "session.end", {"requested": "opus", "served": ["opus"], "phase_ran": "init"}
    for edge in pairwise(PHASES[: PHASES.index(phase) + 1]):
        for name in ("phase.exit", "phase.enter"):
            yield name, dict(zip(("from", "to"), edge, strict=True))
    for trial, outcome in trials.items():
        yield "trial.launch", {**about, "spec": "", "trial": trial}
        if outcome:
            yield "trial.done", {**about, "verdict": "GO", "killed": False, "trial": trial}
    if phase in ("decide", "conclude"):
        yield "run.done", {"models": MODELS, "verdicts": {"H1": "GO"}}
    if gate:
        yield "gate.requested", {"gate_type": "question"}
    if concluded:
        yield "project.concluded", {"runs": 1}


def old_project(root, phase="execute", *, gate=False, concluded=False):
    study = Study(root, make=False)
    trials = {} if phase == "init" else {CLOSED: "done", KILLED: "killed"}
    trials |= {OPEN: None} if phase in ("build", "pilot", "execute") else {}
    envelope = {"format": "1.3", "ts": TS}
    place = {"phase": phase, "run": 1, "revision": 1}
    events = (
        {**envelope, "type": name, **place, "msg": f"Old {name}", "data": data}
        for name, data in _events(phase, trials, gate, concluded)
    )
    state = {
        "format": "1.3", "updated_at": TS, "project": "old-study", "kind": "research", **place,
        "status": "concluded" if concluded else "awaiting_gate" if gate else "running",
        "models": MODELS,
        "active_trials": [trial for trial, outcome in trials.items() if not outcome],
        "awaiting": {"type": "question", "question": "More seeds?", "since": TS} if gate else None,
    }  # fmt: skip
    header = "| run | exp | trial | status | verdict | path | note |\n" + "|---" * 7 + "|\n"
    rows = "".join(_trial(study, *trial) for trial in trials.items())
    for path, text in {
        "PROTOCOL.md": PROTOCOL.replace("active", "concluded") if concluded else PROTOCOL,
        "protocol/rev001.md": PROTOCOL,
        "FORMAT.json": '{"format": "1.3"}\n',
        "state.json": json.dumps(state, indent=2),
        "events.jsonl": "".join(json.dumps(each, separators=(",", ":")) + "\n" for each in events),
        "LEDGER.md": f"# Ledger\n\nEvery trial.\n\n{header}{rows}",
        "plan.json": json.dumps(PLAN),
        "runs/r001/specs/exp01_treat.md": "# exp01\n",
        "NOTES.md": "# Notes\n",
        "HANDOFF.md": HANDOFF,
        "code/score.sh": SCORE_SCRIPT,
        ".gitignore": ".lab/\n*.ckpt\n",
        ".lab-redact": "HF_TOKEN\n",
        ".claude/loop.conf": CONF,
        ".claude/settings.json": json.dumps({"hooks": {"Stop": [_HOOK]}}),
        **{f".claude/prompts/{name}.md": "An old prompt.\n" for name in PHASES},
        **dict.fromkeys((".claude/hooks/stop.sh", "tools/lab", "loop.sh"), _OLD_SCRIPT),
    }.items():
        study.write(path, text)
    study.git("init", "--quiet", "--initial-branch=main")
    study.git("add", "--all")
    study.git("commit", "--quiet", "--message", "As format 1.3 left it")
    return study
