"""What `lab new` writes into PROTOCOL.md: the whole of it from flags, or else its id and dates."""

import argparse
import io
import re
import shutil
import unicodedata
from pathlib import Path

from ruamel.yaml import YAML

from nightlab.agents.shell import named_paths
from nightlab.commands.parser import Parser, positive
from nightlab.contract import layout
from nightlab.contract.clock import timestamp
from nightlab.contract.errors import LabError
from nightlab.experiments.registry import spec_for
from nightlab.protocol import document
from nightlab.protocol.plan import compile_plan
from nightlab.protocol.schema import CONTROL, Threshold
from nightlab.protocol.values import number_words
from nightlab.record.strict_json import Json

FLAGS = ("run", "metric", "control", "gate", "ratio", "units", "time_limit")

_BODY = """
## Idea
Measure {metric}{against}.

## Questions
- Does the command clear its gate, on seeds that played no part in choosing it?

## Hypotheses
- **H1**: {criterion}

## Success criteria
- **H1**: {criterion}

## Prior & related work
None known.

## Experiment sketch
- **exp01** — Each command runs once a unit, with a fresh $LAB_SEED, and prints `{metric}: VALUE`.

## Guardrails
- Draw all randomness from $LAB_SEED.

## Out of scope
- Anything that the hypothesis above does not need.

## Changelog
- **rev1** ({today}) — Drafted by `lab new`.
"""


def _gate(text: str) -> Json:
    if not (match := re.fullmatch(r"\s*([<>]=)\s*([-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?)\s*", text)):
        raise argparse.ArgumentTypeError(f"`{text}` is not a gate such as '>= 0.01' or '<= 0.9'")
    return {"direction": match[1], "value": float(match[2])}


def add_flags(parser: Parser) -> None:
    add = parser.add_argument_group("drafting a protocol").add_argument
    add("--run", metavar="CMD", help="the command to test. It prints `NAME: value`")
    add("--metric", metavar="NAME", help="the name of the value that it prints")
    add("--control", metavar="CMD", help="a command to compare it with")
    add("--gate", type=_gate, help="what to clear, such as '>= 0.01' (default: no worse than "
        "the control; with no control, >= 0)")  # fmt: skip
    add("--ratio", action="store_true", help="the gate is on the ratio to the control")
    add("--units", type=positive, metavar="N", help="units in each stage (default: by a pilot)")
    add("--time-limit", metavar="SPAN", help="for one trial (default 10m)")


def _arms(args: argparse.Namespace) -> dict[str, str]:
    return {CONTROL: args.control, "treatment": args.run} if args.control else {"main": args.run}


def _named_files(args: argparse.Namespace, cwd: Path) -> list[Path]:
    return sorted({path for command in _arms(args).values() for path in named_paths(command, cwd)})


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


def protocol(args: argparse.Namespace, root: Path) -> str:
    """It is held to the same rules as one that a person wrote."""
    if not (args.run and args.metric):
        raise LabError("To draft a protocol, give both --run 'CMD' and --metric NAME.")
    if args.ratio and not args.control:
        raise LabError("--ratio needs a command to compare with. Add --control 'CMD'.")
    gate = args.gate or {"direction": ">=", "value": int(args.ratio)}
    gate |= {"of": "ratio"} if args.ratio else {}
    experiment = {"id": "exp01", "hypothesis": "H1", "metric": args.metric, "gate": gate}
    experiment |= {"arms": _arms(args)} | ({"units": args.units} if args.units else {})
    today = timestamp()[:10]
    outside = [str(p) for p in _named_files(args, root) if not p.is_relative_to(root)]
    front = {
        "id": _name(root), "title": f"Measuring {args.metric}", "kind": "research", "revision": 1,
        "status": "active", "autonomy": "auto",
        "budgets": {"max_wall_clock_per_trial": args.time_limit or "10m", "billed_usd": 20},
        "created": today, "updated": today,
        **({"trial": {"read": outside}} if outside else {}),
        "experiments": [experiment],
    }  # fmt: skip
    yaml, frontmatter = YAML(), io.StringIO()
    yaml.width = 2**20
    yaml.dump(front, frontmatter)
    criterion = _criterion(
        args.metric, Threshold.model_construct(**gate), paired=bool(args.control)
    )
    against = ", against a control" if args.control else ""
    body = _BODY.format(metric=args.metric, against=against, criterion=criterion, today=today)
    text = f"---\n{frontmatter.getvalue()}---\n{body}"
    compile_plan(document.parse(text, spec_for, "the drafted protocol"), None, spec_for)
    return text


def bring_scripts(args: argparse.Namespace, root: Path, cwd: Path) -> list[str]:
    """Commands run in the project, so a file that they name from here is copied into it."""
    absolute = _named_files(args, root)
    here = (path for path in _named_files(args, cwd) if path.is_relative_to(cwd))
    names = [str(path.relative_to(cwd)) for path in here if path not in absolute]
    missing = [name for name in names if not (root / name).exists()]
    for name in missing:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(cwd / name, root / name)
    return missing
