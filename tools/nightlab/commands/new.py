"""lab new"""

import sys
from pathlib import Path

from nightlab import template
from nightlab.commands.call import Call
from nightlab.commands.parser import Parser
from nightlab.contract import layout
from nightlab.contract.errors import LabError
from nightlab.machine import formats
from nightlab.record import files
from nightlab.record.git import Git
from nightlab.record.store import private_folder


def _parser(parser: Parser) -> None:
    parser.does(new, "nothing")
    parser.add_argument("dir", metavar="DIR", help="a new folder, or an existing one to adopt")


def make_project(target: Path) -> list[str]:
    """Returns the template's files that were already there, and are left as they were."""
    if target.exists() and not target.is_dir():
        raise LabError("is a file. Name a folder.", target)
    target.mkdir(parents=True, exist_ok=True)
    git = Git(target)
    git.init()
    kept = template.copy_into(target)
    if not (target / layout.MANIFEST).exists():
        formats.sync(target)
    # tools/lab falls back on the lab that made the project, which may be on no PATH.
    files.replace(private_folder(git) / "python", f"{sys.executable}\n".encode(), durable=False)
    return kept


def new(call: Call) -> None:
    target = (call.cwd / Path(call.args.dir).expanduser()).resolve()
    for path in make_project(target):
        call.warn(f"{path} was already there, and is left as it is.")
    call.print(f"Made a project in {target}")
    call.next_step(
        "", f"Write {Path(call.args.dir) / layout.PROTOCOL}, then run ./loop.sh beside it."
    )


PARSERS = {"new": _parser}
