"""lab upgrade"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext

from nightlab import template
from nightlab.commands.call import Call
from nightlab.commands.parser import Parser
from nightlab.contract.errors import LabError
from nightlab.machine.workflow import adoption, upgrading
from nightlab.machine.workflow.upgrading import Change
from nightlab.record.git import Git
from nightlab.record.lock import Lock
from nightlab.record.store import Record
from nightlab.template import sources
from nightlab.template.sources import TemplateSource


def _parser(parser: Parser) -> None:
    # It takes the lock itself: a running loop, which may be an older lab, must not be handed this.
    parser.does(upgrade, "nothing", json=True)
    add = parser.add_argument
    add("--dry-run", action="store_true", help="say what would change, and change nothing")
    add("--prefer", choices=["mine", "new"], help="the side that wins where the two conflict")
    add("--from", dest="repository", metavar="URL", help="for a clone of nightlab: its repository")


@contextmanager
def _alone(git: Git) -> Iterator[None]:
    lock = Lock.of_project(git)
    if not lock.try_acquire():
        raise LabError("A loop or another `lab` is at work here. Wait for it, or run `lab stop`.")
    try:
        yield
    finally:
        lock.release()


def _source(call: Call, git: Git) -> TemplateSource:
    named = call.args.repository
    if sources.is_clone(git.root):
        folder = call.cwd / os.path.expanduser(named or "")
        return sources.upstream(git, str(folder.resolve()) if named and folder.exists() else named)
    if named:
        raise LabError(
            "--from is for a clone of nightlab. This project follows the lab that runs it: "
            "install the newer one, and run its `lab upgrade`."
        )
    return sources.this_lab(git.root)


def upgrade(call: Call) -> int:
    git, dry = Git(call.project), call.args.dry_run
    if not git.exists:
        raise LabError("This project is not a git repository. Clone it, or run `git init` here.")
    with nullcontext() if dry else _alone(git):
        record = Record(git.root)
        if obstacle := upgrading.obstacle(record):
            if not dry:
                raise LabError(obstacle)
            call.warn(obstacle)
        source = _source(call, git)
        changes, commit = upgrading.plan(record, source, call.args.prefer), ""
        conflicts = [change for change in changes if change.action == "conflict"]
        if conflicts and not dry:
            upgrading.write_drafts(conflicts)
        elif not dry:
            record.repair()
            commit, changes = upgrading.carry_out(record, source, changes)
            template.note_python(git)
    _report(call, source, changes, commit, applied=not (dry or conflicts))
    if record.started and (advice := adoption.advice(record)):
        call.warn(advice)
    return 1 if conflicts else 0


def _report(
    call: Call, source: TemplateSource, changes: Sequence[Change], commit: str, *, applied: bool
) -> None:
    drafts = {c.path: str(c.draft) for c in changes if c.action == "conflict"}
    shown = {} if call.args.dry_run else drafts
    listed = [
        {"path": c.path, "action": c.action, "reason": c.reason, "draft": shown.get(c.path)}
        for c in changes
    ]
    lines = [f"{c.action:<9}{c.path}{f': {c.reason}' if c.reason else ''}" for c in changes]
    if not (source.commit or any(change.action != "kept" for change in changes)):
        lines.append(f"Up to date with {source.name}.")
    elif applied:
        lines.append(f"Upgraded to {source.name}{f', in commit {commit[:12]}' if commit else ''}.")
    else:
        lines.append("Nothing has changed yet.")
    document = {"source": source.name, "applied": applied, "commit": commit or None}
    call.report({**document, "files": listed}, "\n".join(lines))
    if shown:
        places = "".join(f"\n  {draft}" for draft in shown.values())
        call.next_step(
            "",
            f"Settle what git has marked in each draft, and run `lab upgrade` again:{places}\n"
            "Or let one side win each conflict: `--prefer mine` or `--prefer new`.",
        )
    elif drafts:
        call.next_step("", "`lab upgrade` writes a draft of each conflict, for you to settle.")


PARSERS = {"upgrade": _parser}
