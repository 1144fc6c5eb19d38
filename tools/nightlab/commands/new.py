"""lab new"""

import os
from pathlib import Path

from nightlab import template
from nightlab.commands import adopting, drafting
from nightlab.commands.call import Call
from nightlab.commands.parser import Parser
from nightlab.contract import layout
from nightlab.contract.errors import LabError
from nightlab.machine.study import formats
from nightlab.record.clone import local_settings
from nightlab.record.git import Git

_NO_MODEL = "\n# The protocol spells out its experiment, so no model is needed.\nagent=builtin\n"


def _parser(parser: Parser) -> None:
    parser.does(new, "nothing")
    parser.add_argument("dir", metavar="DIR", help="a new folder, or an existing one to adopt")
    drafting.add_flags(parser)


def make_project(target: Path) -> list[str]:
    """Returns the template's files that were already there, and are left as they were."""
    target.mkdir(parents=True, exist_ok=True)
    git = Git(target)
    git.init()
    local_settings.protect(git)
    kept = template.copy_into(target)
    if not (target / layout.MANIFEST).exists():
        formats.sync(target)
    template.note_python(git)
    return kept


def new(call: Call) -> None:
    target = (call.cwd / os.path.expanduser(call.args.dir)).resolve()
    if target.exists() and not target.is_dir():
        raise LabError("is a file. Name a folder.", target)
    wants_a_draft = any(getattr(call.args, flag) for flag in drafting.FLAGS)
    if wants_a_draft and (target / layout.PROTOCOL).exists():
        raise LabError("exists, and nothing is overwritten. Edit it.", target / layout.PROTOCOL)
    draft = drafting.protocol(call.args, target) if wants_a_draft else None
    if adopting.is_project(target) and not draft:
        _restore(call, Git(target))
        return
    is_written = draft or (target / layout.PROTOCOL).exists()
    _make(call, Git(target), draft)
    there = "" if target == call.cwd else f" in {call.args.dir}"
    first = "Read" if is_written else "Write"
    call.next_step("", f"{first} {layout.PROTOCOL}{there}, then run ./loop.sh beside it.")


def _restore(call: Call, git: Git) -> None:
    before = _template_files(git.root)
    if git.exists:
        adopting.restore_own_words(git)
    make_project(git.root)
    restored = sorted(set(_template_files(git.root)) - {*before, layout.TEMPLATE_BASE})
    call.print(f"Put back {', '.join(restored)}" if restored else "No file is missing.")


def _template_files(root: Path) -> list[str]:
    places = (root / name for name in (*template.FILES, layout.MANIFEST, layout.SCHEMAS))
    found = (path for place in places for path in (place, *place.glob("*")) if path.is_file())
    return [path.relative_to(root).as_posix() for path in found]


def _make(call: Call, git: Git, draft: str | None) -> None:
    root, theirs = git.root, _template_files(git.root)
    adopting.require_own_folder(git)
    adopting.require_room(root)
    left = adopting.branch_off(git) if git.exists and git.head() else None
    for path in make_project(root):
        call.warn(f"{path} was already there, and is left as it is.")
    adopting.adjust_ignores(git)
    if draft:
        _install(call, root, draft, own_conf=layout.CONF in theirs)
    elif layout.PROTOCOL not in theirs:
        drafting.fill_in_what_is_known(root)
    if left is None:
        call.print(f"Made a project in {root}")
        return
    # Committed now, so that none of it follows the owner back to their own branch.
    ours = {*_template_files(root)} - {*theirs} | {".gitignore", ".gitattributes"}
    git.commit(git.branch(), sorted(ours), "Add nightlab")
    call.print(f"Adopted {root} on the branch {adopting.BRANCH}, which starts from {left}.")
    for name in adopting.virtualenvs(root):
        call.print(f"Trials see {name}. Start their commands with {name}/bin/python.")


def _install(call: Call, root: Path, draft: str, *, own_conf: bool) -> None:
    (root / layout.PROTOCOL).write_text(draft, encoding="utf-8")
    if not own_conf:
        with (root / layout.CONF).open("a") as conf:
            conf.write(_NO_MODEL)
    if copied := drafting.bring_scripts(call.args, root, call.cwd):
        call.print(f"Copied {', '.join(copied)} into the project, where the command will run.")
        call.print("Any other file that it needs must be copied and committed there too.")
    if not (call.args.gate or call.args.control):
        call.warn("With no --gate or --control, the claim is only that the mean is at least 0.")


PARSERS = {"new": _parser}
