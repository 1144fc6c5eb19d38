"""A search whose trials are one `awk` call each."""

import json

from support.study import experiment, protocol

# The score peaks at x = 7. `noise` scales a term that depends on the seed and on every value.
# It is a hash, since each awk has a rand() of its own.
TUNE_SCRIPT = """\
x=$1 noise=$2 salt=${3:-0}
awk -v x="$x" -v noise="$noise" -v salt="$salt" -v seed="$LAB_SEED" 'BEGIN {
    draw = (43758.5453 * (2 + sin(seed % 100003 * 1.7 + x * 12.9898 + salt * 78.233))) % 1
    print "score: " 1 - (x - 7) ^ 2 / 100 + (2 * draw - 1) * noise
    print "size: " x
}'
"""

X = {"type": "int", "low": 0, "high": 10, "default": 1}


def search(study, script=TUNE_SCRIPT, *, front=None, **keys):
    """Write a protocol with one search, of `x` unless the keys say otherwise."""
    defaults = {
        "type": "search",
        "arms": {"control": "sh code/tune.sh {x} 0.001"},
        "parameters": {"x": X},
        "candidates": 8,
        "seed": 1,
    }
    study.write("code/tune.sh", script)
    study.write("PROTOCOL.md", protocol([experiment(**defaults | keys)], **front or {}))
    return study


def explored(study):
    study.walk_to("pilot").lab("run", "pilot")
    return study


def code_search(study, **keys):
    """A search of the file `code/x`, which holds that same value."""
    study.write("code/x", "1\n")
    arms = {"control": "x=$(cat code/x) && sh code/tune.sh $x 0.001"}
    return search(
        study, **{"axes": {"width": {"files": "code/x"}}, **keys}, parameters=None, arms=arms
    )


def candidates(study):
    """Each candidate's proposal, with its id and its judgement."""
    judged = {e["data"]["id"]: e["data"]["judgement"] for e in study.events("candidate.judged")}
    return [
        {"id": data["id"], **json.loads(study.read(data["file"])), **judged[data["id"]]}
        for data in (event["data"] for event in study.events("candidate.proposed"))
    ]


def diagnoses(study):
    return [each["diagnosis"] for each in candidates(study)]


def proposing(*proposals):
    """A session's script that hands in these proposals in turn, each a shell command or values."""
    cases = []
    for number, proposal in enumerate(proposals, 1):
        note = {"hypothesis": f"Idea {number}."}
        note |= {} if isinstance(proposal, str) else {"parameters": proposal}
        edit = f"(cd drafts/candidate; {proposal})" if isinstance(proposal, str) else "true"
        cases.append(f"{number}) echo '{json.dumps(note)}' >drafts/candidate.json; {edit};;")
    return (
        "cat >drafts/told; echo >>drafts/turns\n"
        f"case $(($(wc -l <drafts/turns))) in\n{chr(10).join(cases)}\nesac"
    )


def with_agent(study, *proposals):
    study.agent(pilot="lab run pilot --if-needed", candidate=proposing(*proposals))
    return study


def as_far_as_the_seal(study):
    """Through the loop, which holds the sessions."""
    study.walk_to("pilot").lab("loop", "--max-iterations", 2)
    return study


def searched_by_agent(study, *proposals):
    return as_far_as_the_seal(with_agent(study, *proposals))
