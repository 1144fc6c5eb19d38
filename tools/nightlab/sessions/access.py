"""What a session may change, and the view of the machine that holds it to that."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from nightlab.contract import layout
from nightlab.contract.errors import LabError
from nightlab.record import dotenv
from nightlab.record.store import Record
from nightlab.sandbox.base import Mount
from nightlab.sessions.staging import StagedFolders

_READABLE_SCRATCH = (layout.EXPLORATORY_OUTPUTS, layout.WATCHES)
_LAB_ONLY = (
    "LAB_NOTIFY", "NULLSILVER_INGEST_URL", "NULLSILVER_TOKEN", "LAB_SKEPTIC_KEY",
    "LAB_PROPOSER_KEY", "LAB_MODEL", "RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH",
)  # fmt: skip


@dataclass(frozen=True)
class Access:
    run: int
    edit: Sequence[str]
    """The protocol's `edit` paths in build and pilot, and otherwise none."""
    reads: Sequence[Path]
    """What trials may read outside the project, which the author of their code needs too."""
    secrets: Sequence[Path]
    """Reserved data, and scorers that are kept outside the project."""
    gpus: int = 0
    """A trial's, while the session may change the code that uses them."""

    @property
    def writable(self) -> list[str]:
        return [*self.edit, layout.specs(self.run), *layout.NOTEBOOKS, layout.DRAFTS]

    def prepare(self, root: Path) -> None:
        """Make each writable path exist, since only what exists can be mounted."""
        for name in [*self.writable, *_READABLE_SCRATCH]:
            path = root / name
            if path.resolve() != root.resolve() / name:
                raise LabError(
                    "is a link, and a session must not write through one. Remove it.", name
                )
            if not path.exists() and path.suffix:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.touch()
            elif not path.exists():
                path.mkdir(parents=True)

    def mounts(self, record: Record, staged: StagedFolders | None = None) -> list[Mount]:
        root = record.root
        git_folders = {record.git.folder, record.git.shared_folder}
        hidden = [root / layout.SCRATCH, root / layout.DOTENV, record.git.private]
        copied = staged.files if staged else []
        return [
            *map(Mount.read, [*self.reads, root, *sorted(path.resolve() for path in git_folders)]),
            *(staged.mounts if staged else ()),
            *(Mount.write(root / name) for name in self.writable if Path(name) not in copied),
            *map(Mount.hide, [*hidden, *self.secrets]),
            *(Mount.read(root / name) for name in _READABLE_SCRATCH),
        ]


def environment(root: Path, own: Mapping[str, str]) -> dict[str, str]:
    """The owner's environment over `.env`, less what is the lab's alone, plus the session's own."""
    kept = {name: value for name, value in dotenv.variables(root).items() if name not in _LAB_ONLY}
    return {**kept, **own}
