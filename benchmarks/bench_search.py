"""Ten goals on real MNIST training runs: self-correction against naive retry and random search.

Each campaign is an ordinary project, worked through `lab`. Run it again to resume.
"""

import argparse
import json
import os
from dataclasses import dataclass, field
from pathlib import Path

from nights import Project

from nightlab.driver import demo
from nightlab.record import files
from nightlab.record.git import Git

SEED = 42
POLICIES = {
    "self-correcting": {"recovery": "diagnose"},
    "naive retry": {"recovery": "retry"},
    "random search": {"recovery": "none", "proposer": "random"},
}
DEFAULT = {"hidden_size": 128, "hidden_layers": 2, "max_iter": 8, "lr": 0.003, "batch_size": 128}
SMALL = {"hidden_size": 64, "hidden_layers": 1}
"""The baseline. The default network breaks the guard, and this one holds it."""

# Each hits the first candidate alone. The last two report a falsehood after real training.
TRAIN = "OPENBLAS_NUM_THREADS=1 python code/train.py"
FAULTS = {
    "none": TRAIN,
    "timeout": "sleep 3600",
    "out of memory": "echo 'RuntimeError: CUDA out of memory' >&2; exit 1",
    "corrupt metric": f"{TRAIN}; echo accuracy: 0.99",
    "wrong result": f"{TRAIN}; echo accuracy: 0.968; echo latency_ms: 143.7; echo hidden_size: 135",
}


@dataclass(frozen=True)
class Goal:
    margin: float
    """How far its target lies below the measured baseline."""
    start: dict[str, object] = field(default_factory=dict)
    fault: str = "none"
    candidates: int = 5


# ResearchRepro's goals. Its targets lay these margins below its own small network's 0.9575.
GOALS = {
    "G01": Goal(0.0075, candidates=6),
    "G02": Goal(0.0275),
    "G03": Goal(0.0175, SMALL),
    "G04": Goal(0.0075, {**SMALL, "normalize": False}),
    "G05": Goal(0.0575, {"pca_components": 64}),
    "G06": Goal(0.0375, {"max_iter": 3}),
    "G07": Goal(0.0575, fault="timeout"),
    "G08": Goal(0.0575, fault="out of memory"),
    "G09": Goal(0.0575, SMALL, fault="corrupt metric"),
    "G10": Goal(0.0575, fault="wrong result"),
}


class Campaign(Project):
    def make(self, goal: Goal, target: float, policy: dict[str, str], time_limit: str) -> None:
        if self.events("project.created"):
            return
        demo.lay_out("mnist", self.root, print)
        front, body = self.protocol()
        (search,) = front["experiments"]
        for name, value in (DEFAULT | goal.start).items():
            search["parameters"][name]["default"] = value
        search |= policy | {
            "arms": {"winner": "sh code/trial.sh"},
            "gate": {"direction": ">=", "value": target},
            "target": target,
            "candidates": goal.candidates,
            "time_limit": time_limit,
            "seed": SEED,
            "smoke": "once",  # so that the start is run again as c000, where the fault waits
        }
        body = body.replace("1 point higher than the control's", str(target))
        body = body.replace("more accurately than the untuned ones", "as accurately as the target")
        self.write_protocol(front, body)
        script = f'if [ "$LAB_ARM" = c000 ]; then {FAULTS[goal.fault]}; else {TRAIN}; fi\n'
        (self.root / "code/trial.sh").write_text(script)
        # Every campaign gets the same open rows, and so the same folds.
        files.replace(Git(self.root).private / "split-seed", SEED.to_bytes(8))
        self.lab("init")

    def search(self) -> dict:
        steps = (("init", ["plan", "set"], "build"), ("build", ["run", "smoke"], "pilot"))
        for phase, work, following in steps:
            if json.loads((self.root / "state.json").read_text())["phase"] == phase:
                self.lab(*work)
                self.lab("state", "set", f"phase={following}")
        if not self.events("search.closed"):
            self.lab("run", "pilot")
        return self.events("search.closed")[0]

    def outcome(self) -> dict:
        """Only a winner that reached its target is put to the reserve."""
        closed = self.search()
        if closed["reached"] and not self.events("run.done"):
            self.lab("certify")
        return {
            "reached": closed["reached"],
            "verdict": next((done["verdicts"]["H1"] for done in self.events("run.done")), None),
            "score": closed["winner"] and closed["winner"]["score"],
            "candidates": closed["candidates"],
            "recoveries": closed["recoveries"],
            "diagnoses": [e["judgement"]["diagnosis"] for e in self.events("candidate.judged")],
        }


def _cell(outcome: dict) -> str:
    score = "none valid" if outcome["score"] is None else f"{outcome['score']:.4f}"
    ending = outcome["verdict"] if outcome["reached"] else "missed"
    return f"{score} in {outcome['candidates']}, {ending}"


def scorecard(baseline: float, goals: dict[str, dict]) -> str:
    def totals(count) -> list[str]:
        return [str(sum(count(goal[policy]) for goal in goals.values())) for policy in POLICIES]

    rows = [["Goal", "Fault", "Target", *POLICIES], ["---"] * (3 + len(POLICIES))]
    for name, goal in goals.items():
        cells = (_cell(goal[policy]) for policy in POLICIES)
        rows.append([name, GOALS[name].fault, f"{goal['target']:.4f}", *cells])
    rows += [
        ["Reached", "", "", *totals(lambda outcome: outcome["reached"])],
        ["Certified", "", "", *totals(lambda outcome: outcome["verdict"] == "GO")],
        ["Candidates", "", "", *totals(lambda outcome: outcome["candidates"])],
        ["Recoveries", "", "", *totals(lambda outcome: outcome["recoveries"])],
    ]
    table = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    return f"The baseline, measured before any goal was run: {baseline:.4f}.\n\n{table}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the campaigns and the scorecard")
    parser.add_argument("--goals", nargs="+", choices=GOALS, default=list(GOALS))
    parser.add_argument("--time-limit", default="20s", help="of a trial; the full set needs more")
    args = parser.parse_args()
    folder = args.folder.resolve()
    os.environ.pop("LAB_ROOT", None)

    with demo.lay_out("mnist", folder / "example", print):
        measuring = Campaign(folder / "baseline")
        measuring.make(Goal(0, SMALL), 0.5, {}, args.time_limit)  # its start ends the search
        baseline, results = measuring.search()["start"]["score"], {}
        for name in args.goals:
            target = round(baseline - GOALS[name].margin, 4)
            results[name] = {"target": target}
            for policy, keys in POLICIES.items():
                campaign = Campaign(folder / f"{name}-{policy.replace(' ', '-')}")
                campaign.make(GOALS[name], target, keys, args.time_limit)
                results[name][policy] = campaign.outcome()
                print(f"{name}, {policy}: {_cell(results[name][policy])}", flush=True)
    card = {"baseline": baseline, "goals": results}
    (folder / "scorecard.json").write_text(json.dumps(card, indent=2) + "\n")
    (folder / "scorecard.md").write_text(scorecard(baseline, results))
    print(scorecard(baseline, results))


if __name__ == "__main__":
    main()
