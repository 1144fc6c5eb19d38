"""lab demo: an example study, run for real by the builtin agent."""

import os
import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from nightlab import template
from nightlab.commands import new, parser
from nightlab.commands.call import Call
from nightlab.commands.parser import Parser
from nightlab.contract import layout
from nightlab.contract.errors import LabError
from nightlab.driver import entrance
from nightlab.driver.groups import GROUPS

DATA_FOLDER = "~/.cache/nightlab"


def _parser(parser: Parser) -> None:
    parser.does(demo, "nothing")
    parser.add_argument("dir", nargs="?", metavar="DIR", help="default: a new temporary folder")


def demo(call: Call) -> int | None:
    chosen = call.args.dir or tempfile.mkdtemp(prefix="nightlab-demo-")
    target = (call.cwd / Path(chosen).expanduser()).resolve()
    if target.is_dir() and any(target.iterdir()):
        raise LabError("is not empty. Name a new folder, or none.", chosen)
    example = template.EXAMPLES / "digits"
    new.make_project(target)
    shutil.copytree(
        example, target, ignore=shutil.ignore_patterns("data", "__pycache__"), dirs_exist_ok=True
    )
    shutil.copytree(example / "data", Path(DATA_FOLDER).expanduser(), dirs_exist_ok=True)
    with (target / layout.CONF).open("a") as conf:
        conf.write("\n# The demo uses no model.\nagent=builtin\n")
    # Its trials say `python`, which not every machine has by that name.
    os.environ["PATH"] = (
        f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', os.defpath)}"
    )
    call.print(f"Running the {example.name} study in {target}")
    return entrance.enter(
        replace(call, args=parser.parse(["loop"], GROUPS), root=target, cwd=target)
    )


PARSERS = {"demo": _parser}
