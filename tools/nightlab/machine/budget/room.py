"""The disks that a night writes to, and the outputs that fill them."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from nightlab.contract import layout
from nightlab.contract.events.trials import TrialDone, TrialResult
from nightlab.machine.study import current
from nightlab.machine.study.lab import Lab
from nightlab.trials import disks
from nightlab.trials.workspace import granted

MB = 2**20
ADVICE = "Free some, and the loop goes on. `lab clean` shows which outputs can go."


def places(lab: Lab) -> list[Path]:
    written = granted(current.protocol(lab.record).front.trial.write, lab.root)
    return [lab.root, lab.root / layout.OUTPUTS, Path(tempfile.gettempdir()), *written]


def fullest(lab: Lab) -> tuple[Path, int]:
    """With its free bytes."""
    return min(((place, disks.free(place)) for place in places(lab)), key=lambda each: each[1])


def shortage(lab: Lab) -> str | None:
    place, free = fullest(lab)
    least = lab.host.conf.min_free_disk_mb
    if free >= max(least * MB, disks.FULL_BYTES):
        return None
    has = f"{free // MB} MB of disk is free for {name_of(lab, place)}"
    return f"{has}, and `min_free_disk_mb` is {least}"


def name_of(lab: Lab, place: Path) -> str:
    """Events are public, so it gives away no home folder."""
    if place.is_relative_to(lab.root):
        return "the project" if place == lab.root else str(place.relative_to(lab.root))
    return f"~/{place.relative_to(Path.home())}" if Path.home() in place.parents else str(place)


def spent_outputs(lab: Lab) -> Iterator[Path]:
    """The folders of closed trials. The record holds their scores, and no verdict reads them."""
    # Only its own, since another study on another branch keeps its outputs here too.
    closed = lab.record.oldest_first(TrialDone)
    spent = {each.trial for each in closed if not (isinstance(each, TrialResult) and each.trace)}
    for parent in (layout.EXPLORATORY_OUTPUTS, layout.SEALED_OUTPUTS):
        for folder in sorted((lab.root / parent).glob("[0-9]*T*-*/")):
            if folder.name in spent and not folder.is_symlink():
                yield folder


def remove(folder: Path) -> None:
    """A trial may have left folders that even their owner cannot write to."""
    for inner, names, _ in os.walk(folder):
        for path in (Path(inner, name) for name in names):
            if not path.is_symlink():
                path.chmod(0o700)
    shutil.rmtree(folder)
