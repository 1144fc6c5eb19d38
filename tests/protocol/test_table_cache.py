"""A table that was kept is the very one that its file would give, or else it is read again."""

import errno
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from nightlab.contract import layout
from nightlab.contract.errors import LabError
from nightlab.contract.rules import CURRENT, FIRST
from nightlab.protocol import data, splits
from nightlab.protocol.settings import Data
from nightlab.protocol.tables import cache, loading
from nightlab.record import files
from support import awkward
from support.attempts import allowed, attempt, probes
from support.sealing import with_data
from support.sessions import hold

TEXT = "index,x,who,y,z\n" + "".join(
    f"{n},{n * n % 97}.5,p{n % 9},{'ab'[n // 20]},{'cd'[n % 2]}\n" for n in range(40)
)


@pytest.fixture(autouse=True)
def _even_small_tables_are_kept(monkeypatch):
    monkeypatch.setattr(cache, "FEWEST_CELLS", 0)
    monkeypatch.setattr(cache, "SPARE_BYTES", 0)


class Project:
    def __init__(self, folder):
        self.root, self.file = folder / "project", folder / "rows.csv"
        self.cache = self.root / layout.TABLE_CACHE
        self.file.write_text(TEXT)

    def source(self, **keys):
        return Data(**{"path": str(self.file), "target": "y", **keys})

    def look(self, rules=CURRENT, *, anew=True, **keys):
        """As a new command would, or else as a driver that is still running."""
        if anew:
            cache._latest.clear()
        return facts(data.table(self.source(**keys), self.root, rules), self.source(**keys))

    def truth(self, rules=CURRENT, **keys):
        source = self.source(**keys)
        return facts(loading.load(source, self.root / source.path, rules), source)

    def kept(self):
        return sorted(self.cache.glob("*/*"))


def facts(table, source):
    return (
        list(table.rows), splits.split(table, source, 1, None), table.sha256, table.rules,
        table.lines.tolist(), table.checksums(source.target).tolist(), table.text_columns,
        list(map(list, table.counters)), table.merged_labels,
    )  # fmt: skip


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.mark.parametrize("seed", range(8))
def test_a_second_look_parses_nothing(project, tmp_path, monkeypatch, seed):
    keys = awkward.table(seed, tmp_path)
    first = project.look(**keys)
    monkeypatch.delattr(loading, "load")
    monkeypatch.delattr(splits, "digests")
    assert project.look(**keys) == first


@pytest.mark.parametrize("anew", [True, False])
@pytest.mark.parametrize("clock", ["has not ticked", "has long moved on"])
def test_a_change_that_keeps_the_size_and_the_mtime_is_seen(project, monkeypatch, anew, clock):
    then, stamp = project.file.stat(), files.stamp(project.file)
    if clock == "has not ticked":
        monkeypatch.setattr(files, "stamp", lambda _: stamp)
    monkeypatch.setattr(cache, "_CLOCK_TICK_NS", 10**18 if clock == "has not ticked" else -1)
    before = project.look()
    while project.file.stat().st_ctime_ns == then.st_ctime_ns:
        project.file.write_text(TEXT.replace("p3", "p4"))
        os.utime(project.file, ns=(then.st_atime_ns, then.st_mtime_ns))
    assert project.look(anew=anew) == project.truth() != before
    assert len(list(project.cache.glob("*/"))) == 1


@pytest.mark.parametrize("anew", [True, False])
@pytest.mark.parametrize(
    "change",
    [{"target": "z"}, {"group": "who"}, {"order": "x"}, {"keep": "index"}, {"reserve": 0.7},
     {"rules": FIRST}],
    ids=str,
)  # fmt: skip
def test_other_settings_give_other_rows(project, anew, change):
    before = project.look()
    assert project.look(anew=anew, **change) == project.truth(**change) != before


def test_a_label_that_is_no_longer_a_class_is_refused(project):
    project.file.write_text(TEXT.replace(",a,", ",None,"))
    project.look(not_missing="None")
    with pytest.raises(LabError, match="mark for a missing one"):
        project.look()


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[-8 if path.stem != "cells" else content.index(b'"p3"') + 2] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("damage", [os.remove, flip_a_bit, lambda path: os.truncate(path, 100)])
def test_damage_to_any_of_its_files_is_mended(project, damage):
    truth, whole = project.look(), {path: path.read_bytes() for path in project.kept()}
    assert whole
    for path in whole:
        damage(path)
        assert project.look() == truth
        assert {path: path.read_bytes() for path in project.kept()} == whole


def test_it_may_be_deleted_under_a_running_driver(project):
    truth, whole = project.look(), project.kept()
    project.look()
    shutil.rmtree(project.root / layout.SCRATCH)
    assert project.look(anew=False) == project.look() == truth
    assert project.kept() == whole


@pytest.mark.parametrize("room", range(8))
def test_a_disk_that_fills_up_costs_only_the_cache(project, monkeypatch, room):
    """`room` is in arrays. The last to be written is a memo of the split."""
    left, save = iter(range(room)), np.save

    def until_full(file, array):
        if next(left, None) is None:
            file.write(b"half")
            raise OSError(errno.ENOSPC, "No space left on device")
        save(file, array)

    monkeypatch.setattr(np, "save", until_full)
    assert project.look() == project.truth()
    assert not [path for path in project.kept() if path.read_bytes() == b"half"]
    assert bool(project.kept()) == (room == 7)


def test_it_leaves_a_disk_that_is_nearly_full_alone(project, monkeypatch):
    monkeypatch.setattr(cache, "SPARE_BYTES", 2**62)
    assert project.look() == project.truth()
    assert not project.cache.exists()


def test_git_ignores_it_before_the_project_says_so(project):
    project.look()
    subprocess.run(["git", "init", "--quiet", project.root], check=True)
    assert not subprocess.check_output(["git", "status", "--short"], cwd=project.root)


def looks(study):
    return probes(
        relative=f"cat {layout.TABLE_CACHE}/*/cells.*", project="cat code/predict.sh",
        absolute=f'cat "{study.root}"/{layout.TABLE_CACHE}/*/cells.*',
    )  # fmt: skip


def test_no_session_reads_it(study):
    with_data(study)
    assert allowed(hold(study, looks(study))) == {"project"}
    owners = subprocess.check_output(looks(study), shell=True, cwd=study.root, text=True)
    assert allowed(owners) == {"project", "relative", "absolute"}


@pytest.mark.parametrize("sandbox", ["bubblewrap", pytest.param("docker", marks=pytest.mark.slow)])
@pytest.mark.parametrize("grant", ["read", "write"])
def test_no_trial_reads_it_whatever_is_granted(study, tmp_path, grant, sandbox):
    data.table(Data(path=str(with_data(study)), target="y"), study.root)
    assert list((study / layout.TABLE_CACHE).glob("*/cells.*"))
    ran = attempt(study, looks(study), front={"trial": {grant: str(tmp_path)}}, sandbox=sandbox)
    assert allowed(ran.log) == {"project"}


@pytest.mark.slow
@pytest.mark.parametrize("command", ["status", "state get", "events tail", "log note --msg hello"])
def test_a_quick_command_does_not_import_arrow_though_the_project_has_data(study, command):
    with_data(study)
    study.walk_to("pilot")
    script = f"import sys, nightlab.cli as c; c.main({command.split()}); print(*sys.modules)"
    output = subprocess.check_output([sys.executable, "-I", "-c", script], cwd=study.root)
    assert b"pyarrow" not in output.splitlines()[-1].split()
