"""What `lab new` writes into PROTOCOL.md: the whole of it from flags, or else its id and dates."""

import argparse
import io
import re
import shutil
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path

from ruamel.yaml import YAML

from nightlab.agents.shell import named_paths
from nightlab.commands.call import Call
from nightlab.commands.parser import Parser, gate, positive
from nightlab.contract import experiment_types, layout
from nightlab.contract.clock import timestamp
from nightlab.contract.errors import LabError
from nightlab.experiments.registry import spec_for
from nightlab.protocol import document
from nightlab.protocol.plan import compile_plan
from nightlab.protocol.schema import CONTROL, Threshold
from nightlab.protocol.units import better_direction
from nightlab.protocol.values import number_words
from nightlab.record.strict_json import Json

BILLED_USD = 20

_NO_MODEL = "\n# The protocol spells out its experiment, so no model is needed.\nagent=builtin\n"
_BODY = """
## Idea
{draft.idea}

## Questions
- {draft.question}

## Hypotheses
- **H1**: {criterion}

## Success criteria
- **H1**: {criterion}

## Prior & related work
None known.

## Experiment sketch
- **exp01** — {draft.sketch}

## Guardrails
{guardrails}

## Out of scope
- Anything that the hypothesis above does not need.

## Changelog
- **rev1** ({today}) — Drafted by `lab new`.
"""


@dataclass(frozen=True)
class Draft:
    """What sets one drafted protocol apart from another."""

    experiment: Json
    title: str
    idea: str
    question: str
    sketch: str
    guardrails: Sequence[str] = ()
    front: Json = field(default_factory=dict)
    budgets: Json = field(default_factory=dict)
    time_limit: str = ""
    grants: Json = field(default_factory=dict)
    conf: str = _NO_MODEL
    """For the end of loop.conf."""


class Drafter:
    """This one drafts a comparison. A type's `drafting` module may hold another, as DRAFTER."""

    flags: tuple[str, ...] = ("run", "metric", "control", "gate", "ratio", "units", "time_limit")
    """Any of these asks for a draft."""

    def add_flags(self, parser: Parser) -> None:
        add = parser.add_argument_group("drafting a protocol").add_argument
        add("--run", metavar="CMD", help="the command to test. It prints `NAME: value`")
        add("--metric", metavar="NAME", help="the name of the value that it prints")
        add("--control", metavar="CMD", help="a command to compare it with")
        add("--gate", type=gate, help="what to clear, such as '>= 0.01' (default: no worse than "
            "the control; with no control, >= 0)")  # fmt: skip
        add("--ratio", action="store_true", help="the gate is on the ratio to the control")
        add("--units", type=positive, metavar="N", help="units in each stage (default: by a pilot)")
        add("--time-limit", metavar="SPAN", help="for one trial (default 10m)")

    def draft(self, args: argparse.Namespace, root: Path) -> Draft | None:
        if not any(getattr(args, flag) for flag in self.flags):
            return None
        if not (args.run and args.metric):
            raise LabError("To draft a protocol, give both --run 'CMD' and --metric NAME.")
        if args.ratio and not args.control:
            raise LabError("--ratio needs a command to compare with. Add --control 'CMD'.")
        arms = (
            {CONTROL: args.control, "treatment": args.run} if args.control else {"main": args.run}
        )
        direction = (args.control and better_direction(args.metric)) or ">="
        return Draft(
            experiment={"metric": args.metric, "gate": gate_of(args, direction), "arms": arms},
            title=f"Measuring {args.metric}",
            idea=f"Measure {args.metric}{', against a control' if args.control else ''}.",
            question="Does the command clear its gate, on seeds that played no part in "
            "choosing it?",
            sketch="Each command runs once a unit, with a fresh $LAB_SEED, and prints "
            f"`{args.metric}: VALUE`.",
        )

    def finish(self, call: Call, root: Path, draft: Draft) -> None:
        """Once the project is made, with its draft."""
        if copied := _bring_scripts(draft, root, call.cwd):
            call.print(f"Copied {', '.join(copied)} into the project, where the command will run.")
            call.print("Any other file that it needs must be copied and committed there too.")
        if not (call.args.gate or call.args.control):
            call.warn("With no --gate or --control, the claim is only that the mean is at least 0.")

    def amend(self, call: Call, root: Path) -> bool:
        """In a project that exists. Returns whether its flags asked for anything."""
        return False


def drafters() -> list[Drafter]:
    packages = experiment_types.having("drafting")
    return [Drafter(), *(import_module(f"{package}.drafting").DRAFTER for package in packages)]


def gate_of(args: argparse.Namespace, direction: str) -> Json:
    gate: Json = args.gate or {"direction": direction, "value": int(args.ratio)}
    return gate | ({"of": "ratio"} if args.ratio else {})


def _named_files(draft: Draft, cwd: Path) -> list[Path]:
    commands = (arm for arm in draft.experiment["arms"].values() if isinstance(arm, str))
    return sorted({path for command in commands for path in named_paths(command, cwd)})


def _criterion(metric: str, gate: Threshold, *, paired: bool) -> str:
    limit = f"at {'least' if gate.direction == '>=' else 'most'} {number_words(gate.value)}"
    if gate.of == "ratio":
        return f"{metric} is {limit}x the control's."
    return (
        f"The difference in {metric} from the control is {limit}."
        if paired
        else f"{metric} is {limit}."
    )


def _name(root: Path) -> str:
    unaccented = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", root.name))
    return "-".join(re.findall(r"[A-Za-z0-9]+", unaccented))[:60] or "study"


def fill_in_what_is_known(root: Path) -> None:
    """In the template's protocol, which leaves to the owner only what they alone can say."""
    path, today = root / layout.PROTOCOL, timestamp()[:10]
    text = path.read_text("utf-8")
    for key, value in {"id": f'"{_name(root)}"', "created": today, "updated": today}.items():
        text = re.sub(rf"^{key}: REPLACE-ME.*", f"{key}: {value}", text, count=1, flags=re.M)
    path.write_text(text, "utf-8")


def protocol(draft: Draft, args: argparse.Namespace, root: Path) -> str:
    """It is held to the same rules as one that a person wrote."""
    experiment = {"id": "exp01", "hypothesis": "H1", **draft.experiment}
    experiment |= {"units": args.units} if args.units else {}
    today, grants = timestamp()[:10], dict(draft.grants)
    if outside := [str(p) for p in _named_files(draft, root) if not p.is_relative_to(root)]:
        grants["read"] = list(dict.fromkeys([*grants.get("read", ()), *outside]))
    limit = args.time_limit or draft.time_limit or "10m"
    front = {
        "id": _name(root), "title": draft.title, "kind": "research", "revision": 1,
        "status": "active", "autonomy": "auto",
        "budgets": {**draft.budgets, "max_wall_clock_per_trial": limit, "billed_usd": BILLED_USD},
        "created": today, "updated": today, **draft.front, **({"trial": grants} if grants else {}),
        "experiments": [experiment],
    }  # fmt: skip
    yaml, frontmatter = YAML(), io.StringIO()
    yaml.width = 2**20
    yaml.dump(front, frontmatter)
    gate = Threshold.model_construct(**experiment["gate"])
    criterion = _criterion(experiment["metric"], gate, paired=CONTROL in experiment["arms"])
    rules = "\n".join(f"- {x}" for x in ("Draw all randomness from $LAB_SEED.", *draft.guardrails))
    body = _BODY.format(draft=draft, criterion=criterion, guardrails=rules, today=today)
    text = f"---\n{frontmatter.getvalue()}---\n{body}"
    compile_plan(document.parse(text, spec_for, "the drafted protocol"), None, spec_for)
    return text


def _bring_scripts(draft: Draft, root: Path, cwd: Path) -> list[str]:
    """Commands run in the project, so a file that they name from here is copied into it."""
    absolute = _named_files(draft, root)
    here = (path for path in _named_files(draft, cwd) if path.is_relative_to(cwd))
    names = [str(path.relative_to(cwd)) for path in here if path not in absolute]
    missing = [name for name in names if not (root / name).exists()]
    for name in missing:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(cwd / name, root / name)
    return missing
