"""Turns mounts, which go on top of one another in order, into what a back end can apply."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from nightlab.sandbox.base import Launch, Mount
from nightlab.sandbox.supervisor import SandboxFailure

SCRATCH = ("/tmp", "/var/tmp", "/run")
MAX_LINKS = 40


class Layer(NamedTuple):
    """A bind of `source`, or else something empty. Only `write` and `scratch` are writable."""

    kind: Literal["read", "write", "scratch", "hidden folder", "hidden file"]
    target: str
    source: str | None = None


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
    layers.require_folder(str(launch.cwd.absolute()))
    return layers.in_order()


class _Layers:
    """The file system as the command will see it.

    Paths are strings here: with `pathlib`, this took longer than starting the sandbox.
    """

    def __init__(self, base: Iterable[Mount]) -> None:
        self._by_target = {folder: Layer("scratch", folder) for folder in SCRATCH}
        self._through_links: list[tuple[str, str]] = []
        self._base: list[Layer] = []
        self.add(base)
        self._base = self.in_order()

    def in_order(self) -> list[Layer]:
        return list(self._by_target.values())

    def add(self, mounts: Iterable[Mount]) -> None:
        for mount in mounts:
            if mount.source is None:
                self._hide(str(mount.target.absolute()))
            else:
                self._show(str(mount.source), str(mount.target.absolute()), mount.writable)

    def require_folder(self, path: str) -> None:
        behind = self._behind(self._resolve(path))
        if behind is not None and not os.path.isdir(behind):
            raise SandboxFailure(f"{path} is not a folder, so the command cannot start there.")

    def _show(self, source: str, target: str, writable: bool) -> None:
        real, place = os.path.realpath(source), self._resolve(target)
        if real != place:
            self._through_links.append((real, place))
        point = self._behind(place)
        if point is not None and not os.path.exists(point):
            if self._cover(place) in self._base:
                raise SandboxFailure(f"{target} does not exist, so nothing can be mounted on it.")
            _make_mount_point(Path(point), like=Path(real))
        self._put(Layer("write" if writable else "read", place, real))

    def _hide(self, target: str) -> None:
        """Links give one file several names, and it must go under each."""
        real = os.path.realpath(target)
        aliases = [
            _moved(real, source, place)
            for source, place in self._through_links
            if _is_within(real, source)
        ]
        for place in dict.fromkeys(map(self._resolve, dict.fromkeys([target, real, *aliases]))):
            behind = self._behind(place)
            if behind is not None and os.path.exists(behind):
                self._put(Layer("hidden folder" if os.path.isdir(behind) else "hidden file", place))
            elif any(_is_within(other, place) for other in self._by_target.keys() - {place}):
                self._put(Layer("hidden folder", place))

    def _put(self, layer: Layer) -> None:
        self._pin_parents(layer.target)
        for covered in [each for each in self._by_target if _is_within(each, layer.target)]:
            del self._by_target[covered]
        self._by_target[layer.target] = layer

    def _pin_parents(self, place: str) -> None:
        """A mount point cannot be renamed, but a plain folder above it could be, and remade."""
        cover = self._cover(place)
        if cover is not None and cover.kind == "write":
            for folder in reversed(list(_upwards(place))[1:]):
                if folder != cover.target and _is_within(folder, cover.target):
                    self._by_target[folder] = Layer("write", folder, self._behind(folder))

    def _cover(self, place: str) -> Layer | None:
        return next(filter(None, map(self._by_target.get, _upwards(place))), None)

    def _behind(self, place: str) -> str | None:
        """The path on this machine that shows at `place`, if any does."""
        cover = self._cover(place)
        if cover is None or cover.source is None:
            return None
        return _moved(place, cover.target, cover.source)

    def _resolve(self, path: str) -> str:
        """Like `realpath`, but with the links that the command will see."""
        place, ahead, links = "/", path.split("/"), 0
        while ahead:
            if (name := ahead.pop(0)) in ("", "."):
                continue
            place = os.path.dirname(place) if name == ".." else f"{place.rstrip('/')}/{name}"
            behind = self._behind(place)
            if behind is not None and os.path.islink(behind):
                if (links := links + 1) > MAX_LINKS:
                    raise SandboxFailure(f"{path} leads into a loop of symbolic links.")
                leads_to = os.readlink(behind)
                place = "/" if leads_to.startswith("/") else os.path.dirname(place)
                ahead = [*leads_to.split("/"), *ahead]
        return place


def _upwards(path: str) -> Iterator[str]:
    """The path, and then each folder above it."""
    yield path
    while path != "/":
        yield (path := os.path.dirname(path))


def _is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


def _moved(path: str, old_folder: str, new_folder: str) -> str:
    return (new_folder.rstrip("/") + path.removeprefix(old_folder.rstrip("/"))).rstrip("/") or "/"


def _make_mount_point(point: Path, like: Path) -> None:
    """A back end cannot make one inside a folder that it has already mounted read-only."""
    point.parent.mkdir(parents=True, exist_ok=True)
    if like.is_dir():
        point.mkdir(exist_ok=True)
    else:
        point.touch()
