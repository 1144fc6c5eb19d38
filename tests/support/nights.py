"""A search of code in which each idea adds a step to the score, and a proposer that queues them."""

import json
import sys

from support.study import experiment, protocol

# The noise is a hash of the seed and the sum, so a comment changes nothing.
SUM_SCRIPT = """\
awk -v seed="$LAB_SEED" '!/^#/ { sum += $2 } END {
    draw = (43758.5453 * (2 + sin(seed % 100003 * 1.7 + sum * 12.9898))) % 1
    print "score: " sum + (2 * draw - 1) * 0.001
}' code/steps
"""
PROPOSER = """\
import json, pathlib, sys
pathlib.Path("drafts/told").write_text(sys.stdin.read())
ideas = json.loads(pathlib.Path("ideas.json").read_text())
progress = pathlib.Path("drafts/progress")
done = int(progress.read_text()) if progress.exists() else 0
first, *queue = ideas[done : done + 21] or [{"hypothesis": "No idea is left.", "edits": []}]
progress.write_text(str(min(done + 21, len(ideas))))
for edit in first.pop("edits"):
    path = pathlib.Path("drafts/candidate", edit["file"])
    path.write_text(path.read_text().replace(edit["old"], edit["new"]))
pathlib.Path("drafts/candidate.json").write_text(json.dumps({**first, "queue": queue}))
"""


def setting(number, step, words=None):
    edit = {"file": "code/steps", "old": f"s{number:02d} 0\n", "new": f"s{number:02d} {step}\n"}
    return {"hypothesis": words or f"Step {number} by {step}.", "edits": [edit]}


def ideas_night(study, ideas, *, trials=40, before="", front=None, **keys):
    study.write("code/steps", "# one\n" + "".join(f"s{n:02d} 0\n" for n in range(50)) + "# two\n")
    study.write("code/sum.sh", f"{before}\n{SUM_SCRIPT}")
    study.write("propose.py", PROPOSER)
    study.write("ideas.json", json.dumps(ideas))
    entry = experiment(
        type="search", arms={"control": "sh code/sum.sh"}, axes={"steps": {"files": "code/steps"}},
        units=None, **keys,
    )  # fmt: skip
    budgets = {"trials": trials, "max_wall_clock_per_trial": "1m"}
    front = {"budgets": budgets, "accept": ["self-reported"], **(front or {})}
    study.write("PROTOCOL.md", protocol([entry], **front))
    study.conf(agent__candidate="command", agent_command=f"{sys.executable} -IS propose.py")
    return study
