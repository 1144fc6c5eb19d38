"""Files wait here until their events are on disk, so a crash leaves both or neither."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from nightlab.contract.errors import LabError
from nightlab.contract.events import Event
from nightlab.record import files


class Staging:
    def __init__(self, root: Path, folder: Path) -> None:
        self._root = root.resolve()
        self._folder = folder

    def _place(self, path: str, digest: str) -> Path:
        return self._folder / files.sha256(f"{path} {digest}".encode())

    def add(self, contents: Mapping[str, bytes]) -> None:
        for path in contents:
            if files.behind_link(self._root, path) or (self._root / path).is_dir():
                raise LabError("is a folder, or lies behind a link. Move that away.", path)
        files.replace_all(
            {
                self._place(path, files.sha256(content)): content
                for path, content in contents.items()
            }
        )

    def waiting(self, path: str, digest: str) -> bytes | None:
        try:
            return self._place(path, digest).read_bytes()
        except (FileNotFoundError, PermissionError):
            return None

    def install(self, events: Iterable[Event]) -> list[str]:
        """Move these events' files into the project. Returns those that were still waiting."""
        import shutil  # slow to import, and commands that only read install nothing

        latest = {path: sha for event in events for path, sha in event.get("files", {}).items()}
        due = [path for path, digest in latest.items() if self._place(path, digest).exists()]
        for path in due:
            target = self._root / path
            target.parent.mkdir(parents=True, exist_ok=True)
            if target.is_symlink():
                target.unlink()
            shutil.move(self._place(path, latest[path]), target)
        return due

    def leftovers(self) -> list[Path]:
        return list(self._folder.glob("*"))
