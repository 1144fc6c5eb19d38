"""Tasks that are folders: the lab's plain form, and Harbor's."""

import json
import posixpath
import re
import shlex
import tomllib
from collections.abc import Iterator
from pathlib import Path

from nightlab.experiments.repair.imported.task import SECONDS, Judging, TaskDraft, Unusable, is_test
from nightlab.experiments.repair.pool import trees
from nightlab.experiments.repair.pool.trees import Tree
from nightlab.record import files
from nightlab.sandbox import view

INSTRUCTION, HARBOR = "instruction.md", "task.toml"

_NEEDS_NO_BUILD = ("FROM", "WORKDIR", "COPY", "CMD", "LABEL", "EXPOSE")
_CANARY = re.compile(r"\A(?:(?:<!--|#)[^\n]*canary[^\n]*\n|\s*\n)+", re.I)


def within(source: Path) -> list[Path]:
    """The source itself, or each folder in it that is a task."""
    if _is_task(source):
        return [source]
    return sorted(each for each in source.iterdir() if each.is_dir() and _is_task(each))


def _is_task(folder: Path) -> bool:
    return (folder / INSTRUCTION).exists() or (folder / HARBOR).exists()


def read(folder: Path, origin: str, test: str | None, visible: str | None) -> TaskDraft:
    if (folder / HARBOR).exists():
        return _harbor(folder, origin, visible)
    if not (workspace := _tree(folder / "workspace")):
        raise Unusable("malformed", "It has no files in workspace/.")
    tests = {f"tests/{path}": content for path, content in _tree(folder / "tests").items()}
    names, script = tuple(sorted(filter(_is_a_test_file, tests))), folder / "test.sh"
    if script.exists():
        judging = Judging(_command(files.read_text(script).strip()), names, visible=visible)
    else:
        judging = Judging.of(test or "", names, visible)
    if not judging.command:
        raise Unusable("malformed", "It has no test.sh. Add one, or give `--test COMMAND`.")
    return TaskDraft(
        origin,
        files.read_text(folder / INSTRUCTION),
        workspace,
        tests,
        judging,
        _tree(folder / "solution"),
    )


def _is_a_test_file(path: str) -> bool:
    """By its own name, since tests/ may hold their data too."""
    return is_test(posixpath.basename(path))


def _command(script: str) -> str:
    """Not every interpreter takes `-c`, and a script may look for the workspace beside itself."""
    if not script.startswith("#!"):
        return script
    interpreter = script.splitlines()[0].removeprefix("#!")
    return f'printf %s {shlex.quote(script)} >.judge && {interpreter} ./.judge "$@"'


def _tree(folder: Path) -> Tree:
    return trees.read(folder) if folder.is_dir() else {}


def _harbor(folder: Path, origin: str, visible: str | None) -> TaskDraft:
    try:
        settings = tomllib.loads(files.read_text(folder / HARBOR))
        seconds = float(settings.get("verifier", {}).get("timeout_sec", SECONDS))
        environment = dict(settings.get("environment", {}))
    except (ValueError, TypeError, AttributeError) as error:
        raise Unusable("malformed", f"Its {HARBOR} cannot be read: {error}") from None
    if (folder / "steps").is_dir() or any(folder.glob("environment/docker-compose.y*ml")):
        raise Unusable("needs_image", "It has several steps or containers, and the lab runs one.")
    if "test.sh" not in (tests := _tree(folder / "tests")):
        raise Unusable("malformed", "It has no tests/test.sh.")
    workdir, workspace, unmet = _laid_out(folder / "environment", environment.get("workdir"))
    if workdir == "/" or any(map(Path(workdir).is_relative_to, view.SYSTEM)):
        raise Unusable("needs_image", f"It works in {workdir}, which is the system's own here.")
    if image := environment.get("docker_image"):
        unmet.insert(0, f"the image {image}")
    solution = _tree(folder / "solution")
    lacks = "; ".join(unmet)
    if lacks and "solve.sh" not in solution:
        raise Unusable(
            "needs_image", f"With no solution, nothing shows that it can do without {lacks}"
        )
    return TaskDraft(
        origin,
        _CANARY.sub("", files.read_text(folder / INSTRUCTION)),
        workspace,
        tests,
        Judging("bash /tests/test.sh", seconds=seconds, visible=visible, workdir=workdir),
        solution if "solve.sh" in solution else {},
        lacks,
    )


def _instructions(dockerfile: Path) -> Iterator[tuple[str, str]]:
    text = files.read_text(dockerfile) if dockerfile.exists() else ""
    for line in re.sub(r"^\s*#.*\n", "", text, flags=re.M).replace("\\\n", " ").splitlines():
        if words := line.split():
            yield words[0].upper(), " ".join(words[1:])


def _laid_out(context: Path, workdir: str | None) -> tuple[str, Tree, list[str]]:
    """The working folder, what the Dockerfile copies there, and all else that it asks for."""
    here, unmet, sources = "/", list[str](), _tree(context)
    copied: dict[str, bytes] = {}
    for name, rest in _instructions(context / "Dockerfile"):
        if name == "WORKDIR":
            here = posixpath.join(here, rest.strip('"'))
        elif name == "COPY" and "--from" not in rest:
            copied |= _copy(sources, rest, here)
        elif name == "COPY" or name not in _NEEDS_NO_BUILD:
            unmet.append(f"`{name} {rest[:200]}`")
    workdir = posixpath.normpath(posixpath.join("/", workdir or (here if here != "/" else "/app")))
    inside = {
        p.removeprefix(f"{workdir}/"): c for p, c in copied.items() if p.startswith(f"{workdir}/")
    }
    if len(inside) < len(copied):
        unmet.append(f"files outside {workdir}")
    return workdir, inside, unmet


def _copy(context: Tree, arguments: str, here: str) -> dict[str, bytes]:
    try:
        words = json.loads(arguments) if arguments.startswith("[") else shlex.split(arguments)
        *sources, target = (word for word in words if not word.startswith("--"))
    except (ValueError, AttributeError):
        raise Unusable("malformed", f"Its Dockerfile's `COPY {arguments[:80]}` is odd.") from None
    place = posixpath.normpath(posixpath.join(here, target))
    is_folder = target.endswith(("/", ".")) or len(sources) > 1 or place == posixpath.normpath(here)
    copied = {}
    for source in map(posixpath.normpath, sources):
        prefix = "" if source == "." else f"{source}/"
        for path, content in context.items():
            if path.startswith(prefix):
                copied[posixpath.join(place, path.removeprefix(prefix))] = content
            elif Path("/", path).match(posixpath.join("/", source)):
                copied[posixpath.join(place, Path(path).name) if is_folder else place] = content
    return copied
