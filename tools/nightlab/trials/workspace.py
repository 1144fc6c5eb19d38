"""Where a job's trials and scorers run: their views of the machine, and their environment."""

import os
import shlex
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from pathlib import Path

from nightlab.agents.shell import link_into, named_paths
from nightlab.contract import layout
from nightlab.contract.errors import LabError
from nightlab.contract.rules import CURRENT, SEALED_INPUTS
from nightlab.protocol.settings import Frontmatter, Grants
from nightlab.record import code, files, strict_json
from nightlab.record.git import Git
from nightlab.record.store import Record, address_file
from nightlab.record.strict_json import Json
from nightlab.sandbox import gpus
from nightlab.sandbox.base import Launch, Limits, Mount, Sandbox
from nightlab.trials import input_digests, owners_shell
from nightlab.trials import tree as trees
from nightlab.trials.packages import FIRST_PYTHON, installed_in, redacted
from nightlab.trials.spec import Scorer, TrialSpec

SCORERS_FOLDER = "scorers"

_FOR_THE_NETWORK = (
    "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy",
    "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE",
)  # fmt: skip


def granted(paths: Sequence[str], root: Path) -> list[Path]:
    return [(root / os.path.expandvars(os.path.expanduser(path))).resolve() for path in paths]


def scorer_files(command: str, root: Path) -> tuple[list[str], list[Path]]:
    """The files that a scorer's command names: those in the project, and those outside it.

    A file outside stands for its whole folder, where the answers that it needs may lie.
    """
    named = [path.absolute() for path in named_paths(command, root)]
    inside = [os.path.relpath(path, root) for path in named if path.is_relative_to(root)]
    too_wide = (root, Path.home(), Path("/tmp"), Path(tempfile.gettempdir()))
    outside = [
        path if any(place.is_relative_to(path.parent) for place in too_wide) else path.parent
        for path in (path.resolve() for path in named if not path.is_relative_to(root))
        if not (path.parent.name in ("bin", "sbin") and os.access(path, os.X_OK))
    ]
    return inside, outside


def fill_in(command: str, seed: int) -> str:
    """`{out}` becomes the variable, quoted to suit its place, since the path may hold spaces."""
    filled, *rest = command.replace("{seed}", str(seed)).split("{out}")
    for part in rest:
        filled += _out_variable(filled) + part
    return filled


def _out_variable(before: str) -> str:
    for closing, variable in (("", '"$LAB_OUT"'), ('"', "${LAB_OUT}"), ("'", "'\"$LAB_OUT\"'")):
        try:
            shlex.split(before + closing)
        except ValueError:
            continue
        return variable
    return '"$LAB_OUT"'


def _labs_own(record: Record) -> list[Path]:
    """What no grant shows: keys, other trials' outputs, and the socket that makes one the owner."""
    note = address_file(record.git)
    sockets = [Path(os.fsdecode(note.read_bytes())).parent] if note.exists() else []
    inside = [record.root / layout.SCRATCH, record.root / layout.DOTENV]
    return [*inside, record.git.private, *sockets]


def digest_of(facts: Json) -> str:
    return files.sha256(strict_json.line(facts))[:16]


def _frozen(overlay: Mapping[str, str | None]) -> tuple[object, ...]:
    return tuple(sorted(overlay.items()))


def portable(packages: Json) -> Json:
    return {name: version for name, version in sorted(packages.items()) if name != "executable"}


class TrialMachine:
    """What one machine grants to trials. It knows nothing of the record, so a node has one too."""

    def __init__(
        self,
        root: Path,
        sandbox: Sandbox,
        grants: Grants,
        folder: Path,
        unseen: Sequence[Path],
        variables: Mapping[str, str] = os.environ,
    ) -> None:
        """`unseen` stays hidden even where a grant would show it, and so does `folder`."""
        self.root, self.sandbox, self.grants, self.folder = root, sandbox, grants, folder
        self.hidden = [Mount.hide(path) for path in (*unseen, folder)]
        """What no part of a trial may see."""
        self.label = str(root)
        """By which a sandbox finds what these trials left behind."""
        self._variables = variables

    def scratch(self, prefix: str) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory("", prefix, self.folder, ignore_cleanup_errors=True)

    def _grant_mounts(self, *, writes: bool) -> list[Mount]:
        root = self.root
        for path in (readable := granted(self.grants.read, root)):
            if not path.exists():
                raise LabError(f"`trial.read` names {path}, which does not exist.", layout.PROTOCOL)
        for path in (writable := granted(self.grants.write, root)):
            if path.is_relative_to(root):
                message = (
                    f"`trial.write` names {path}, inside the project. Trials write to $LAB_OUT."
                )
                raise LabError(message, layout.PROTOCOL)
            if not path.exists():
                path.mkdir(parents=True, exist_ok=True)
        outside = [path for path in readable if not path.is_relative_to(root)]
        return [*map(Mount.read, outside), *(Mount(path, path, writes) for path in writable)]

    def _is_apart(self, folder: Path) -> bool:
        """One that holds the project would show its neighbours too, and so needs a grant."""
        return not (folder.is_relative_to(self.root) or self.root.is_relative_to(folder))

    @cached_property
    def _libraries(self) -> dict[str, Path]:
        """An image brings its own."""
        found = {} if self.grants.image else owners_shell.libraries(self._variables)
        return {name: folder for name, folder in found.items() if self._is_apart(folder)}

    @cached_property
    def _shell_mounts(self) -> list[Mount]:
        toolkits = [] if self.grants.image else owners_shell.toolkits(self._variables)
        caches = (cache.folder for cache in owners_shell.caches(self._variables))
        folders = (*self._libraries.values(), *filter(self._is_apart, (*toolkits, *caches)))
        return list(map(Mount.read, dict.fromkeys(folders)))

    def _launch(
        self, command: str, home: Path, env: Mapping[str, str], mounts: Sequence[Mount],
        seconds: float | None, *, with_grants: bool = True,
    ) -> Launch:  # fmt: skip
        grants, variables = self.grants, self._variables
        network = grants.network and with_grants
        names = [*(_FOR_THE_NETWORK if network else ()), *(grants.env if with_grants else ())]
        inherited = owners_shell.environment(variables, self.root, home, online=network)
        inherited |= {name: variables[name] for name in names if name in variables}
        shared = granted([*grants.read, *grants.write], self.root)
        link_into(home, [*shared, *named_paths(command, self.root)])
        private = {"HOME": str(home), "TMPDIR": "/tmp" if self.sandbox.isolates else str(home)}
        return Launch(
            argv=["sh", "-c", command],
            cwd=self.root,
            env={"PYTHONUNBUFFERED": "1", **inherited, **private, **env},
            mounts=[*self._shell_mounts, *mounts, Mount.write(home)],
            network=network,
            gpus=grants.gpus,
            image=grants.image,
            limits=Limits(seconds, grants.memory, grants.processes),
            project=self.label,
        )

    def confined(
        self,
        command: str,
        home: Path,
        env: Mapping[str, str],
        tree: Sequence[Mount],
        own: Sequence[Mount],
        seconds: float | None,
    ) -> Launch:
        mounts = [*self._grant_mounts(writes=True), *tree, *self.hidden, *own]
        return self._launch(command, home, env, mounts, seconds)

    def find_packages(self, tree: Sequence[Mount]) -> Json:
        """The Python that a trial finds on its PATH, and all that is installed in it."""
        home = Path(tempfile.mkdtemp(dir=self.folder))
        launch = self.confined(FIRST_PYTHON, home, gpus.naming([]), tree, [], 60)
        return installed_in(self.sandbox, launch)


class Workspace(TrialMachine, AbstractContextManager["Workspace"]):
    """The lab's own machine: it has the code to export, and it alone runs scorers."""

    def __init__(
        self,
        record: Record,
        sandbox: Sandbox,
        front: Frontmatter,
        tree: str,
        secrets: Sequence[Path],
        rules: int = CURRENT,
        commit: str | None = None,
    ) -> None:
        root = granted([front.workdir], record.root)[0] if front.workdir else record.root
        if not root.is_dir():
            raise LabError(f"`workdir` names {root}, which is no folder.", layout.PROTOCOL)
        folder, own = Path(tempfile.mkdtemp(prefix="lab-work-")).resolve(), _labs_own(record)
        shown = granted(front.trial.read, root)
        copies = owners_shell.data_sets(os.environ) if front.data else ()
        secrets = [*secrets, *(each for each in copies if not any(map(each.is_relative_to, shown)))]
        super().__init__(root, sandbox, front.trial, folder, [*own, *secrets])
        self.label = str(record.root)
        self.record, self.tree, self._edit, self._secrets = record, tree, front.edit, secrets
        self._rules, self._commit = rules, commit or record.git.head()
        self._always_hidden = [Mount.hide(path) for path in (*own, folder)]
        self._exports: dict[tuple[object, ...], trees.Export] = {}
        self._held: list[object] = []

    def __exit__(self, *_: object) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def export(
        self,
        omit: tuple[str, ...] = (),
        overlay: Mapping[str, str | None] | None = None,
        commit: str | None = None,
    ) -> trees.Export:
        key = omit, _frozen(overlay or {}), commit
        if (overlay or commit) and not Git(self.root).exists:
            raise LabError(
                "has a `workdir` that is no git repository. Its files run as they are, so no ref "
                "or candidate could take their place.",
                layout.PROTOCOL,
            )
        with self.record.mutex:
            if key not in self._exports:
                # A search makes a copy for each candidate, and they must not pile up.
                idle = (other for other in self._exports if other[1] not in ((), *self._held))
                for spent in list(idle) if overlay else ():
                    shutil.rmtree(self._exports.pop(spent).folder, ignore_errors=True)
                folder = Path(tempfile.mkdtemp(dir=self.folder), "tree")
                self._exports[key] = trees.Export(
                    self.record, self._tree(commit), folder,
                    edit=self._edit, omit=omit, isolates=self.sandbox.isolates,
                    overlay=overlay or {}, commit=commit or self._commit, root=self.root,
                )  # fmt: skip
            return self._exports[key]

    def _tree(self, commit: str | None) -> str:
        """In a `workdir`, the names that a project keeps for its record may well be code."""
        if commit is None:
            return self.tree
        commit = code.commit_of(self.record, commit)  # a clone may lack it
        return code.tree(self.record, commit) if self.root == self.record.root else commit

    @contextmanager
    def holding(self, overlay: Mapping[str, str | None]) -> Iterator[None]:
        """Keep the copy that has these files, while trials with others start beside it."""
        self._held.append(_frozen(overlay))
        try:
            yield
        finally:
            self._held.remove(_frozen(overlay))

    def export_for(self, command: str, spec: TrialSpec) -> trees.Export:
        return self.export(self._scorers_own(command, spec.scorer), spec.overlay, spec.ref)

    def _scorers_own(self, command: str, scorer: Scorer | None) -> tuple[str, ...]:
        """`scorers/`, if it holds the trial's scorer and nothing that the trial's command names."""

        def uses_it(each: str) -> bool:
            named = scorer_files(each, self.record.root)[0]
            return any(layout.within(path, [SCORERS_FOLDER]) for path in named)

        apart = scorer and uses_it(scorer.command) and not uses_it(command)
        return (SCORERS_FOLDER,) if apart else ()

    def scorer(
        self,
        scorer: Scorer,
        home: Path,
        env: Mapping[str, str],
        own: Sequence[Mount],
        seconds: float | None,
    ) -> Launch:
        """An owner's scorer sees none of the agents' code, so none of it can change a score.

        One that agents can change sees that code, and so has no way out for the answers.
        """
        inside, outside = scorer_files(scorer.command, self.record.root)
        owners = scorer.trusted and not any(layout.within(path, self._edit) for path in inside)
        mounts = [
            *self._grant_mounts(writes=False),
            *self.export(self._edit if owners else ()).mounts,
            *self._always_hidden,
            *(map(Mount.read, outside) if owners else map(Mount.hide, self._secrets)),
            *own,
        ]
        return self._launch(scorer.command, home, env, mounts, seconds, with_grants=owners)

    @cached_property
    def packages(self) -> Json:
        return redacted(self.record, self.find_packages(self.export().mounts))

    @cached_property
    def environment(self) -> Json:
        """All that a result depends on and the tree does not hold, in a form that travels."""
        found = {
            "packages": portable(self.packages),
            "virtualenvs": trees.virtualenvs(self.record),
            "untracked": trees.untracked_digest(self.record, self._edit),
        }
        return {**found, "inputs": self._input_digests()} if self._rules >= SEALED_INPUTS else found

    def _input_digests(self) -> dict[str, str | None]:
        """What trials may write is expected to change, and `clean fixtures` names that."""
        read, write = (granted(paths, self.root) for paths in (self.grants.read, self.grants.write))
        named = zip(self.grants.read, read, strict=True)
        fixed = {name: path for name, path in named if not any(map(path.is_relative_to, write))}
        return input_digests.of(
            self.record, fixed | self._libraries, [*write, *(m.target for m in self.hidden)]
        )

    @cached_property
    def environment_digest(self) -> str:
        return digest_of(self.environment)
