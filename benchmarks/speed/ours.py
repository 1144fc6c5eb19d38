"""What the lab's own commands and trials cost in a given project."""

import json
import shlex
import shutil
from pathlib import Path
from statistics import fmean

from speed import timing
from speed.timing import Case, Timing, medians, shared_out

from support.study import REPOSITORY, Study

LAUNCHER = str(REPOSITORY / "tools/lab")
NO_OP = "python -c pass; "
REPEATS = 40
TOOL_CALL = {"tool_name": "Bash", "tool_input": {"command": "python code/train.py >drafts/log"}}
IN_A_SESSION = {
    # As Claude Code starts a hook.
    "a hook, in a session": Case(
        ["sh", "-c", "tools/lab hook pre-tool-use"], stdin=json.dumps(TOOL_CALL)
    ),
    "`lab state get`, in a session": Case(["lab", "state", "get"]),
    "`lab events tail`, in a session": Case(["lab", "events", "tail"]),
    "`lab log`, in a session": Case(["lab", "log", "note", "--msg", "Note {n}."]),
}
SESSION = f"python drafts/timing.py {REPEATS} <drafts/cases.json >drafts/timings.json"


def in_a_session(folder: Path) -> dict[str, Timing]:
    """A real driver starts a session in its sandbox, and the session times its own calls."""
    study = Study(folder, make=False)
    study.write("drafts/cases.json", json.dumps(IN_A_SESSION))
    shutil.copy(timing.__file__, study / "drafts")
    study.agent(**{study.state["phase"]: SESSION})
    study.spawn("loop", "--max-iterations", "1").communicate()
    timings = json.loads(study.read("drafts/timings.json"))
    return {name: Timing(*each) for name, each in timings.items()}


def with_no_driver(folder: Path) -> dict[str, Timing]:
    def lab(*arguments: str) -> Case:
        return Case([LAUNCHER, *arguments], str(folder))

    reading = {"`lab state get`": lab("state", "get"), "`lab events tail`": lab("events", "tail")}
    (log,) = medians({"": lab("log", "note", "--msg", "Note {n}.")}, REPEATS // 2).values()
    in_a_row = f"for n in $(seq 60); do {shlex.quote(LAUNCHER)} log note --msg $n; done"
    return {
        **medians(reading, REPEATS),
        "`lab log`, with its commit": log,
        "  the lab's share, by CPU time": log._replace(ms=log.own_cpu_ms),
        "  git's share, by CPU time": log._replace(ms=log.children_cpu_ms),
        "  the mean, with git's packing": shared_out(
            Case(["sh", "-ec", in_a_row], str(folder)), 60
        ),
    }


def sealed_trials(folder: Path, trials: int) -> dict[str, Timing]:
    """The project stands at a fresh seal of so many trials."""
    study = Study(folder, make=False)
    before = study.state["seq"]
    cost = shared_out(Case([LAUNCHER, "run", "sealed"], str(folder)), trials)
    done = [event["data"] for event in study.events("trial.done") if event["seq"] > before]
    assert [each["status"] for each in done] == ["ok"] * trials
    assert not study.git("status", "--porcelain", "--", "runs", "events.jsonl")
    inside = cost._replace(ms=1000 * fmean(each["seconds"] for each in done))
    return {"a sealed trial": cost, "  its command, in the sandbox": inside}
