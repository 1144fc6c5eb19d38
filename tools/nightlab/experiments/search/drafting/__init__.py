"""What `lab new` drafts for a script that is to be made better overnight."""

import difflib
import re
import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from nightlab.commands import drafting
from nightlab.commands.call import Call
from nightlab.commands.drafting import Draft, Drafter
from nightlab.commands.parser import Parser, positive
from nightlab.contract import layout
from nightlab.contract.errors import LabError
from nightlab.experiments.registry import spec_for
from nightlab.experiments.search.drafting import autoresearch
from nightlab.experiments.search.drafting.autoresearch import Convention
from nightlab.experiments.search.drafting.reseeding import reseeded
from nightlab.protocol import document
from nightlab.protocol.schema import CONTROL
from nightlab.protocol.units import better_direction
from nightlab.record import files
from nightlab.record.git import Git
from nightlab.record.strict_json import Json
from nightlab.sandbox import gpus
from nightlab.trials import seeding

A_NIGHTS_TRIALS, A_NIGHTS_HOURS = 100, "8h"

_UNCERTAIN = "the finding will be UNCERTAIN."
_CONF = (
    "\n# The protocol spells out its search, so a model is needed only to propose candidates.\n"
    "agent=builtin\nagent.candidate=claude\n"
)


class SearchDrafter(Drafter):
    flags = ("edit", "advice", "curve", "trials")

    def add_flags(self, parser: Parser) -> None:
        add = parser.add_argument_group("drafting a search").add_argument
        add("--edit", metavar="PATH", action="append", help="what an agent may change, to improve "
            "--run. A repository in autoresearch's convention needs no flags")  # fmt: skip
        add("--advice", metavar="FILE", help="your advice to the agent")
        add("--curve", metavar="NAME", help="a loss that it prints as it learns, to stop losers by")
        add("--trials", type=positive, metavar="N", help=f"in the night (default "
            f"{A_NIGHTS_TRIALS}; with --curve, as many as fit in {A_NIGHTS_HOURS})")  # fmt: skip
        add("--fix-seed", action="store_true", help="let the lab replace a hard-coded seed")

    def draft(self, args: Namespace, root: Path) -> Draft | None:
        asked = any(getattr(args, flag) for flag in self.flags)
        known = autoresearch.recognise(root) if asked or not args.run else None
        if not (asked or (known and (known.metric or args.metric))):
            return None
        if args.control or not (known or args.edit):
            raise LabError("A search needs --edit PATH, and takes no --control: the start is that.")
        edit = args.edit or [autoresearch.SCRIPT]
        advice = args.advice or (known and autoresearch.ADVICE)
        if missing := [name for name in (*edit, advice) if name and not (root / name).exists()]:
            raise LabError(f"is not in {root}.", missing[0])
        known = known or Convention()
        command, metric = args.run or known.command, args.metric or known.metric
        if not (command and metric):
            raise LabError("To draft a search, give both --run 'CMD' and --metric NAME.")
        keys = {"type": "search", "metric": metric, "gate": _gate(args, metric, known)}
        keys |= {"arms": {CONTROL: command}} | ({"advice": advice} if advice else {})
        if args.curve not in (None, metric) and not better_direction(args.curve):
            raise LabError(
                f"The name `{args.curve}` does not say which way --curve is better. "
                f"Leave it out, and write `curve` with its direction into {layout.PROTOCOL}."
            )
        if args.curve:  # the convention gives each run the same time, and not the same steps
            keys["curve"] = {"metric": args.curve, "by": "seconds"} if known.command else args.curve
        return Draft(
            experiment=keys,
            title=f"A better {metric}",
            idea=f"Change {', '.join(edit)} for a better {metric}, and then certify the gain.",
            question="Does the search's winner beat its start, on seeds that played no part in it?",
            sketch="An agent proposes each change. The lab runs it, and keeps it if it is better.",
            guardrails=[f"Leave the way in which {metric} is computed and printed as it is."],
            front={"edit": edit},
            budgets=_budgets(args),
            time_limit=known.time_limit,
            grants=_grants(root, edit, known),
            conf=_CONF,
        )

    def finish(self, call: Call, root: Path, draft: Draft) -> None:
        keys, edit = draft.experiment, draft.front["edit"]
        way = "lower" if keys["gate"]["direction"] == "<=" else "raise"
        command = keys["arms"][CONTROL]
        size = draft.budgets.get("max_wall_clock") or f"{draft.budgets['trials']} trials"
        call.print(
            f"Drafted a search: change {', '.join(edit)} to {way} the {keys['metric']} of "
            f"`{command}`, in {size} and at most ${drafting.BILLED_USD} billed."
        )
        if way == "raise" and better_direction(keys["metric"]) == "<=":
            call.warn(f"If a lower {keys['metric']} is better, the gate must be `<=`. Edit it.")
        if command.startswith("uv run") and not (root / ".venv").exists():
            call.warn("Trials have no network, so run `uv sync` before the night.")
        for cache in draft.grants.get("read", ()):
            if not Path(cache).expanduser().exists():
                call.warn(f"{cache} is missing. Run {autoresearch.FIXED} before the night.")
        if not _offer_the_labs_seed(call, root, edit) and (
            place := seeding.fixed_seed(command, seeding.sources(command, root, imported=True))
        ):
            call.warn(f"{place} sets a fixed seed. Take it from $LAB_SEED, or {_UNCERTAIN}")

    def amend(self, call: Call, root: Path) -> bool:
        if not call.args.fix_seed:
            return False
        text = files.read_text(root / layout.PROTOCOL, layout.PROTOCOL)
        edit = document.parse(text, spec_for, layout.PROTOCOL).front.edit
        if not _offer_the_labs_seed(call, root, edit):
            call.print(f"No hard-coded seed was found in {', '.join(edit)}.")
        return True


def _budgets(args: Namespace) -> Json:
    """A loser that is stopped saves time, and no trial."""
    if args.curve and not args.trials:
        return {"max_wall_clock": A_NIGHTS_HOURS}
    return {"trials": args.trials or A_NIGHTS_TRIALS}


def _gate(args: Namespace, metric: str, known: Convention) -> Json:
    usual = known.direction if metric == known.metric else ""
    direction = usual or better_direction(metric) or ""
    if not (args.gate or direction):
        raise LabError(f"Say which way {metric} is better: --gate '>= 0', or --gate '<= 0'.")
    gate = drafting.gate_of(args, direction)
    if usual and gate["direction"] != usual:
        way, value = "lower" if usual == "<=" else "higher", 0 - gate["value"]
        raise LabError(
            f"{autoresearch.ADVICE} asks for a {way} {metric}, and --gate for the opposite. The "
            f"gate is on the winner's {metric} less the start's, as in --gate '{usual} {value:g}'."
        )
    return gate


def _scripts(root: Path, edit: Sequence[str]) -> list[Path]:
    found = (path for name in edit for path in (root / name, *(root / name).rglob("*.py")))
    return [path for path in found if path.suffix == ".py" and path.is_file()]


def _grants(root: Path, edit: Sequence[str], known: Convention) -> Json:
    grants: Json = {"read": list(known.caches)} if known.caches else {}
    uses_cuda = any(re.search(rb"\bcuda\b", path.read_bytes()) for path in _scripts(root, edit))
    return grants | ({"gpus": 1} if uses_cuda and gpus.installed() else {})


def _consents(call: Call) -> bool:
    if call.args.fix_seed or not (sys.stdin.isatty() and sys.stderr.isatty()):
        return bool(call.args.fix_seed)
    call.err("Make this change? [y/N] ")
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def _offer_the_labs_seed(call: Call, root: Path, edit: Sequence[str]) -> bool:
    """Returns whether there was a seed to replace."""
    before = {path.relative_to(root).as_posix(): path.read_bytes() for path in _scripts(root, edit)}
    after = {name: new for name, old in before.items() if (new := reseeded(old)) != old}
    if not after:
        return False
    call.print("A hard-coded seed makes every trial the same run, which certifies nothing:")
    for name, new in after.items():
        old_lines, new_lines = (
            x.decode(errors="replace").splitlines() for x in (before[name], new)
        )
        diff = difflib.unified_diff(old_lines, new_lines, name, name, n=0, lineterm="")
        call.print("\n".join(diff))
    if not _consents(call):
        call.warn(
            f"The seed is left as it is, so {_UNCERTAIN} `lab new . --fix-seed` makes that change."
        )
        return True
    for name, new in after.items():
        (root / name).write_bytes(new)
    if (git := Git(root)).head():
        git.commit(git.branch(), list(after), "Take the seed from LAB_SEED")
    call.print(f"Changed {', '.join(after)}. Run by hand, it keeps its old seed.")
    return True


DRAFTER = SearchDrafter()
