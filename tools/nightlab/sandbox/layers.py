"""Turns mounts, which go on top of one another in order, into what a back end can apply."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from nightlab.sandbox.base import Launch, Mount
from nightlab.sandbox.supervisor import SandboxFailure

SCRATCH = (Path("/tmp"), Path("/var/tmp"), Path("/run"))
MAX_LINKS = 40


@dataclass(frozen=True)
class Layer:
    """A bind of `source`, or else something empty. Only `write` and `scratch` are writable."""

    kind: Literal["read", "write", "scratch", "hidden folder", "hidden file"]
    target: Path
    source: Path | None = None


def stack(launch: Launch, base: Iterable[Mount] = ()) -> list[Layer]:
    """The launch's mounts on top of `base`, with any missing mount points made.

    Targets hold no links and no layer is covered by a later one, so the only order that matters
    is the one that Docker imposes: parents first.
    """
    layers = _Layers(base)
    layers.add(launch.mounts)
    # A socket takes connections even through a read-only mount.
    engine = os.environ.get("DOCKER_HOST", "")
    if engine.startswith("unix://"):
        layers.add([Mount.hide(Path(engine.removeprefix("unix://")))])
    layers.require_folder(launch.cwd)
    return layers.in_order()


class _Layers:
    """The file system as the command will see it."""

    def __init__(self, base: Iterable[Mount]) -> None:
        self._by_target = {folder: Layer("scratch", folder) for folder in SCRATCH}
        self._through_links: list[tuple[Path, Path]] = []
        self._base: list[Layer] = []
        self.add(base)
        self._base = self.in_order()

    def in_order(self) -> list[Layer]:
        return list(self._by_target.values())

    def add(self, mounts: Iterable[Mount]) -> None:
        for mount in mounts:
            if mount.source is None:
                self._hide(mount.target)
            else:
                self._show(mount.source, mount.target, mount.writable)

    def require_folder(self, path: Path) -> None:
        behind = self._behind(self._resolve(path))
        if behind is not None and not behind.is_dir():
            raise SandboxFailure(f"{path} is not a folder, so the command cannot start there.")

    def _show(self, source: Path, target: Path, writable: bool) -> None:
        real, place = Path(os.path.realpath(source)), self._resolve(target)
        if real != place:
            self._through_links.append((real, place))
        point = self._behind(place)
        if point is not None and not point.exists():
            if self._cover(place) in self._base:
                raise SandboxFailure(f"{target} does not exist, so nothing can be mounted on it.")
            _make_mount_point(point, like=real)
        self._put(Layer("write" if writable else "read", place, real))

    def _hide(self, target: Path) -> None:
        """Links give one file several names, and it must go under each."""
        real = Path(os.path.realpath(target))
        aliases = [
            place / real.relative_to(source)
            for source, place in self._through_links
            if real.is_relative_to(source)
        ]
        for place in dict.fromkeys(map(self._resolve, [target, real, *aliases])):
            behind = self._behind(place)
            if behind is not None and os.path.exists(behind):
                self._put(Layer("hidden folder" if behind.is_dir() else "hidden file", place))
            elif any(_is_beneath(other, place) for other in self._by_target):
                self._put(Layer("hidden folder", place))

    def _put(self, layer: Layer) -> None:
        self._pin_parents(layer.target)
        for covered in [t for t in self._by_target if f"{t}/".startswith(f"{layer.target}/")]:
            del self._by_target[covered]
        self._by_target[layer.target] = layer

    def _pin_parents(self, place: Path) -> None:
        """A mount point cannot be renamed, but a plain folder above it could be, and remade."""
        cover = self._cover(place)
        if cover is not None and cover.kind == "write":
            for folder in reversed(place.parents):
                if _is_beneath(folder, cover.target):
                    self._by_target[folder] = Layer("write", folder, self._behind(folder))

    def _cover(self, place: Path) -> Layer | None:
        for folder in (place, *place.parents):
            if folder in self._by_target:
                return self._by_target[folder]
        return None

    def _behind(self, place: Path) -> Path | None:
        """The path on this machine that shows at `place`, if any does."""
        cover = self._cover(place)
        if cover is None or cover.source is None:
            return None
        return cover.source.joinpath(*place.parts[len(cover.target.parts) :])

    def _resolve(self, path: Path) -> Path:
        """Like `realpath`, but with the links that the command will see."""
        place, ahead, links = Path("/"), list(path.absolute().parts[1:]), 0
        while ahead:
            name = ahead.pop(0)
            place = place.parent if name == ".." else place / name
            behind = self._behind(place)
            if behind is not None and os.path.islink(behind):
                if (links := links + 1) > MAX_LINKS:
                    raise SandboxFailure(f"{path} leads into a loop of symbolic links.")
                place, ahead = place.parent, [*behind.readlink().parts, *ahead]
        return place


def _is_beneath(path: Path, folder: Path) -> bool:
    return str(path).startswith(f"{folder}/")


def _make_mount_point(point: Path, like: Path) -> None:
    """A back end cannot make one inside a folder that it has already mounted read-only."""
    point.parent.mkdir(parents=True, exist_ok=True)
    if like.is_dir():
        point.mkdir(exist_ok=True)
    else:
        point.touch()
