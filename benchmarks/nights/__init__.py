"""A night of search through the real `lab loop`. Only the proposer is scripted."""

import contextlib
import json
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from ruamel.yaml import YAML

from nightlab import cli

HERE = Path(__file__).parent
SETTINGS = "settings.txt"


def settings_text(values: Mapping[str, object]) -> str:
    return "".join(f"[{name}] {json.dumps(value)}\n" for name, value in values.items())


class Project:
    """One that is worked through `lab`, in this process."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def lab(self, *arguments: str) -> None:
        with (
            self.root.with_suffix(".log").open("a") as log,
            contextlib.chdir(self.root),
            contextlib.redirect_stdout(log),
            contextlib.redirect_stderr(log),
        ):
            if cli.main(list(arguments)):
                raise SystemExit(f"`lab {' '.join(arguments)}` failed. See {log.name}.")

    def events(self, event_type: str) -> list[dict]:
        feed = self.root / "events.jsonl"
        events = map(json.loads, feed.read_bytes().splitlines() if feed.exists() else [])
        return [event["data"] for event in events if event["type"] == event_type]

    def protocol(self) -> tuple[dict, str]:
        _, head, body = (self.root / "PROTOCOL.md").read_text().split("---\n", 2)
        return YAML(typ="safe").load(head), body

    def write_protocol(self, front: Mapping[str, object], body: str) -> None:
        keys = "".join(f"{key}: {json.dumps(value, default=str)}\n" for key, value in front.items())
        (self.root / "PROTOCOL.md").write_text(f"---\n{keys}---\n{body}")


class Night(Project):
    """A search of settings.txt, in which each idea sets one line."""

    def make(
        self,
        script: str,
        start: Mapping[str, object],
        ideas: Sequence[tuple[str, object]],
        budgets: Mapping[str, object],
        *flags: str,
    ) -> None:
        self.root.mkdir(parents=True)
        for name in (script, "propose.py"):
            shutil.copy(HERE / name, self.root)
        (self.root / SETTINGS).write_text(settings_text(start))
        (self.root / "ideas.json").write_text(json.dumps(ideas))
        self.lab("new", ".", "--edit", SETTINGS, "--metric", "val_bpb", *flags)
        front, body = self.protocol()
        self.write_protocol(front | {"budgets": budgets, "accept": ["self-reported"]}, body)
        with (self.root / ".claude/loop.conf").open("a") as conf:
            conf.write(f"agent.candidate=command\nagent_command={sys.executable} propose.py\n")
            conf.write("check_arms=false\n")

    def winner(self) -> dict[str, object]:
        name = self.events("search.closed")[0]["winner"]["id"]
        stored = json.loads((self.root / f"runs/r001/candidates/exp01/{name}.json").read_text())
        text = stored["source"]["files"].get(SETTINGS) or (self.root / SETTINGS).read_text()
        pairs = (line.split(" ", 1) for line in text.splitlines())
        return {name.strip("[]"): json.loads(value) for name, value in pairs}

    def finding(self) -> str:
        return self.events("project.concluded")[0]["findings"]["H1"]
