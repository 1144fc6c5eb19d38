"""The project behind `lab compare`. It holds a copy of each arm's code."""

import os
import re
import shlex
import shutil
import tempfile
import time
from argparse import Namespace
from pathlib import Path

from nightlab.agents.shell import named_paths
from nightlab.commands import drafting, new
from nightlab.commands.call import Call
from nightlab.commands.drafting import Draft
from nightlab.contract import layout
from nightlab.contract.errors import LabError
from nightlab.protocol import units
from nightlab.protocol.schema import CONTROL
from nightlab.record import refs
from nightlab.record.git import Git
from nightlab.record.strict_json import Json
from nightlab.sandbox import gpus
from nightlab.trials import tree
from nightlab.trials.spec import WALL_SECONDS

USUAL_PLACE = "~/.local/share/nightlab"
TREATMENT = "treatment"

_FEWEST_TRIALS = 12
_AUTHOR = ("-c", "user.name=nightlab", "-c", "user.email=lab@nightlab.invalid")


def free_place(call: Call) -> Path:
    if keep := call.args.keep:
        if os.path.lexists(root := Path(call.cwd, os.path.expanduser(keep)).resolve()):
            raise LabError("exists. Name a new folder.", keep)
        return root
    shared = os.environ.get("XDG_DATA_HOME")
    place = Path(shared, "nightlab") if shared else Path(USUAL_PLACE).expanduser()
    place.mkdir(parents=True, exist_ok=True)
    return Path(tempfile.mkdtemp(prefix=time.strftime("compare-%Y%m%d-%H%M-"), dir=place)).resolve()


def make(call: Call, root: Path) -> None:
    args, here = call.args, call.cwd.resolve()
    repository = refs.repository_of(here)
    _refuse_flags(args, repository)
    asked = {CONTROL: args.control_ref, TREATMENT: args.ref}
    commits = {ref: refs.commit_of(repository, ref) for ref in asked.values() if ref and repository}
    new.make_project(root)
    commands = {CONTROL: args.control or args.run, TREATMENT: args.run}
    named = [path for each in (*commands.values(), *args.guard) for path in named_paths(each, here)]
    workdir = repository or (None if _is_too_wide(here) else here)
    # A file that git does not hold is granted too, since the seal then takes its digest.
    held = {repository / name for name in refs.tracked(repository)} if repository else set()
    read = [path for path in named if path not in held and not path.is_relative_to("/usr")]
    read += [(here / os.path.expanduser(path)).resolve() for path in args.read]
    below = here != (workdir or here) or (
        not workdir and any(p.is_relative_to(here) for p in named)
    )
    go_there = f"cd {_shell_word(here, workdir)} || exit; " if below else ""
    arms: Json = {arm: go_there + command for arm, command in commands.items()}
    if repository:
        copies = {
            ref: _copy(repository, ref, commits.get(ref or ""), root) for ref in set(asked.values())
        }
        arms = {arm: {"run": command, "ref": copies[asked[arm]]} for arm, command in arms.items()}
    trees = {
        Git(root).text("rev-parse", f"{a['ref']}^{{tree}}") for a in arms.values() if repository
    }
    if len(set(commands.values())) == 1 and len(trees) < 2:
        call.warn("Both arms run the same command on the same code, so this measures only noise.")
    guards = [{"run": go_there + command} for command in args.guard]
    draft = _draft(args, {"arms": arms} | ({"guards": guards} if guards else {}), workdir, read)
    new.install(root, draft, drafting.protocol(draft, args, root))


def _refuse_flags(args: Namespace, repository: Path | None) -> None:
    has_refs = args.ref or args.control_ref
    faults = {
        "Give --control CMD, --control-ref REF or --ref REF: something to compare it with.": not (
            args.control or has_refs
        ),
        "This folder is in no git repository, so it has no refs.": has_refs and not repository,
        f"A verdict takes {_FEWEST_TRIALS} trials or more.": args.trials < _FEWEST_TRIALS,
        f"Say which way {args.metric} is better: --gate '>= 0', or --gate '<= 0'.": (
            args.metric and not (args.gate or units.better_direction(args.metric))
        ),
        "With no --metric, the gate is on the ratio of the times: 10% faster is '<= 0.9'.": (
            not args.metric and args.gate and args.gate["value"] <= 0
        ),
    }
    if found := [fault for fault, applies in faults.items() if applies]:
        raise LabError(" ".join(found))


def _is_too_wide(folder: Path) -> bool:
    """To be shown whole. The commands then see the files that they name."""
    return any(each.is_relative_to(folder) for each in (Path.home(), Path(tempfile.gettempdir())))


def _shell_word(folder: Path, workdir: Path | None) -> str:
    if workdir:
        return shlex.quote(f"./{folder.relative_to(workdir)}")
    return "~" if folder == Path.home() else shlex.quote(str(folder))


def _portable(path: Path) -> str:
    return f"~/{path.relative_to(Path.home())}" if path.is_relative_to(Path.home()) else str(path)


def _copy(repository: Path, ref: str | None, commit: str | None, root: Path) -> str:
    """A branch of the project, with a commit's files or else the tracked ones as they are now."""
    name = f"{re.sub(r'[^A-Za-z0-9]+', '-', ref)[:40]}-{commit[:7]}" if ref and commit else "files"
    branch, project = f"copy-of-{name}", Git(root)
    with tempfile.TemporaryDirectory() as scratch:
        (files := Path(scratch, "files")).mkdir()
        if commit:
            tree.check_out(Git(repository), commit, files)
        for path in () if commit else refs.tracked(repository):
            if (repository / path).is_file() or (repository / path).is_symlink():
                (files / path).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(repository / path, files / path, follow_symlinks=False)
        (files / layout.DOTENV).unlink(missing_ok=True)
        apart = {"GIT_INDEX_FILE": f"{scratch}/index", "GIT_WORK_TREE": str(files)}
        project.run("add", "--all", "--force", env=apart)
        copied = project.run("write-tree", env=apart).decode().strip()
    message = f"A copy of {commit or 'the working files'}"
    made = project.text(*_AUTHOR, "commit-tree", "--no-gpg-sign", "-m", message, copied)
    project.run("update-ref", f"refs/heads/{branch}", made)
    return branch


def _draft(args: Namespace, keys: Json, workdir: Path | None, read: list[Path]) -> Draft:
    metric = args.metric or WALL_SECONDS
    args.ratio |= not args.metric
    direction = units.better_direction(metric) or ""
    has_gpu = gpus.usable(len(gpus.installed())) > 0
    grants = {
        "read": list(dict.fromkeys(map(_portable, read))),
        "env": args.env,
        "network": args.network,
    }
    count = int(has_gpu) if args.gpus is None else args.gpus
    return Draft(
        experiment={
            "metric": metric, "gate": drafting.gate_of(args, direction), "design": "lean", **keys
        },
        title=f"Comparing {metric}",
        idea=f"Compare two commands on {metric}.",
        question="Does the treatment beat the control, on fresh seeds?",
        sketch="Each command runs once a unit, in a random order.",
        front={"workdir": _portable(workdir)} if workdir else {},
        budgets={"trials": args.trials},
        grants={key: value for key, value in grants.items() if value}
        | ({"gpus": count} if count or has_gpu else {}),
    )  # fmt: skip
