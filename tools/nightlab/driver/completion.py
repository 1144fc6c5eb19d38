"""lab completion"""

import argparse
from collections.abc import Iterator

import shtab

from nightlab.commands.call import Call
from nightlab.commands.parser import Parser, parser_for, with_types
from nightlab.driver.groups import GROUPS

SHELLS = ("bash", "zsh", "fish")
_PATHS = {"DIR": shtab.DIRECTORY, "FILE": shtab.FILE, "SOURCE": shtab.FILE, "@FILE": shtab.FILE}


def _parser(parser: Parser) -> None:
    parser.does(completion, "nothing")
    parser.add_argument("shell", metavar="SHELL", choices=SHELLS)


def grammar() -> argparse.ArgumentParser:
    """Every command under one parser. `lab` itself builds only the one that is named."""
    whole = argparse.ArgumentParser(prog="lab")
    whole.add_argument("--version", action="version", help="print the version")
    commands = whole.add_subparsers()
    groups = with_types(GROUPS)
    for name, (_, summary) in groups.items():
        one = parser_for(name, groups)
        commands.add_parser(name, help=summary, description=summary, parents=[one], add_help=False)
    return whole


def leaves(parser: argparse.ArgumentParser) -> Iterator[argparse.ArgumentParser]:
    """The parsers of whole commands, such as `lab gate resolve`."""
    groups = [each for each in parser._actions if isinstance(each, argparse._SubParsersAction)]
    if not groups:
        yield parser
    for group in groups:
        for child in group.choices.values():
            yield from leaves(child)


def completion(call: Call) -> None:
    whole = grammar()
    for action in (action for leaf in leaves(whole) for action in leaf._actions):
        # To a flag, a file's name without its `@` would be the text itself.
        is_text = action.metavar == "@FILE" and action.option_strings
        if action.metavar in _PATHS and not is_text:
            vars(action)["complete"] = _PATHS[action.metavar]
    call.out(f"{shtab.complete(whole, call.args.shell)}\n")


PARSERS = {"completion": _parser}
