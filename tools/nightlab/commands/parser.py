"""The command line's grammar. Only the group that is named gets its module imported."""

import argparse
import re
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from typing import Any, Literal, NoReturn

from nightlab import __version__
from nightlab.commands.call import Call
from nightlab.contract import roles
from nightlab.contract.errors import suggest

HELP_COLUMNS = 78

# argparse searches the disk for a translation of each heading, at every start. The lab has none.
argparse._ = str  # type: ignore[attr-defined]

Needs = Literal[
    "nothing",
    "reading",  # the published record, which needs no lock
    "locking",  # the lock, and the files as they are: nothing is repaired
    "writing",
    "hosting",  # the lock for long, so it serves others' commands meanwhile
    "driving",  # the same, and never through another driver
]

Groups = Mapping[str, tuple[str, str]]
"""Each command's module and its line in `lab --help`."""

_HEADINGS = {
    "demo": "Start here",
    "gate": "Answer, stop or go on",
    "findings": "Read and share the results",
    "init": "Set up and maintain",
    "plan": "A night's own steps, which the loop and its agents take",
}
"""Each stands above the command that it is listed under."""


class UsageExit(Exception):
    """Help or a usage error. argparse would print it and exit, which a driver must not."""

    def __init__(self, code: int, text: str) -> None:
        self.code, self.text = code, text


class _Help(argparse.HelpFormatter):
    """Of a fixed width: a driver cannot see its caller's terminal, and asking slows every start."""

    def __init__(self, prog: str) -> None:
        super().__init__(prog, width=HELP_COLUMNS)


class Parser(argparse.ArgumentParser):
    usage_code = 2

    def __init__(self, **options: Any) -> None:
        super().__init__(formatter_class=_Help, **options)

    def print_help(self, file: object = None) -> NoReturn:
        raise UsageExit(0, self.format_help())

    def error(self, message: str) -> NoReturn:
        usage = self.format_help() + "\n" if message.endswith(": VERB") else self.format_usage()
        raise UsageExit(self.usage_code, f"{usage}{self.prog}: {message}\n")

    def does(
        self,
        run: Callable[[Call], int | None],
        needs: Needs,
        *,
        json: bool = False,
        right: roles.Right | None = None,
    ) -> "Parser":
        verb = self.prog.removeprefix("lab ")
        self.set_defaults(handler=run, needs=needs, verb=verb, json=False)
        self.set_defaults(right=right or roles.right_for(verb))
        self.set_defaults(starts=False)  # whether it works in a project that has no record yet
        self.allow_abbrev = False  # a flag added later must not break a script's abbreviation
        if json:
            self.add_argument("--json", action="store_true", help="print JSON")
        return self

    def verbs(self) -> Callable[[str, str], "Parser"]:
        """Returns a function that adds one verb to this group."""
        group = self.add_subparsers(required=True, metavar="VERB")
        return lambda name, summary: group.add_parser(name, help=summary, description=summary)


def positive(text: str) -> int:
    if not text.isdecimal() or not 0 < int(text) <= 10**9:
        raise argparse.ArgumentTypeError(f"`{text}` is not a whole number above 0")
    return int(text)


def gate(text: str) -> dict[str, Any]:
    if not (match := re.fullmatch(r"\s*([<>]=)\s*([-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?)\s*", text)):
        raise argparse.ArgumentTypeError(
            f"`{text}` is not a gate such as '>= 0.01' or '<= 0.9'"
            + ". Leave out the %: one point of a score from 0 to 1 is 0.01" * ("%" in text)
        )
    return {"direction": match[1], "value": float(match[2])}


def run_number(text: str) -> int:
    """As a number, or as its folder is named."""
    return positive(text.removeprefix("r"))


def with_types(groups: Groups) -> Groups:
    """These, and the commands that the types of experiment bring."""
    from nightlab.contract import experiment_types  # the lab's own commands do not wait for it

    rows = list(groups.items())
    for package in experiment_types.having("commands"):
        for name, summary, after in import_module(package).COMMANDS:
            place = [each for each, _ in rows].index(after) + 1
            rows.insert(place, (name, (f"{package}.commands", summary)))
    return dict(rows)


def parser_for(name: str, groups: Groups) -> Parser:
    module, summary = groups[name]
    parser = Parser(prog=f"lab {name}", description=summary)
    import_module(module).PARSERS[name](parser)
    return parser


def parse(argv: Sequence[str], groups: Groups) -> argparse.Namespace:
    name = argv[0] if argv else ""
    if name == "help" and argv[1:]:
        return parse([*argv[1:], "--help"], groups)
    if name == "--version":
        raise UsageExit(0, f"nightlab {__version__}\n")
    if name not in groups:
        groups = with_types(groups)
    if name in groups:
        return parser_for(name, groups).parse_args(argv[1:])
    if name not in ("", "-h", "--help", "help"):
        raise UsageExit(2, f"lab: `{name}` is not a command. {suggest(name, groups)}\n")
    raise UsageExit(0 if name else 2, _overview(groups))


def _overview(groups: Groups) -> str:
    text, width = "usage: lab COMMAND [ARGUMENTS]\n", max(map(len, groups)) + 2
    for name, (_, summary) in groups.items():
        text += f"\n{_HEADINGS[name]}:\n" if name in _HEADINGS else ""
        text += f"  {name:<{width}}{summary}\n"
    return f"{text}\n`lab COMMAND --help` explains one.\n"
