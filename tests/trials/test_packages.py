import os
import venv

from nightlab.sandbox.base import Launch
from nightlab.sandbox.process import Process
from nightlab.trials.packages import FIRST_PYTHON, installed_in


def test_a_list_that_is_remembered_gives_way_to_any_change(tmp_path):
    venv.create(tmp_path, symlinks=True)
    (packages,) = tmp_path.glob("lib/*/site-packages")
    launch = Launch(["sh", "-c", FIRST_PYTHON], tmp_path, {"PATH": f"{tmp_path}/bin:{os.defpath}"})
    metadata = packages / "tool-1.0.dist-info/METADATA"

    def version():
        return installed_in(Process(), launch).get("tool")

    assert version() is None
    metadata.parent.mkdir()
    for written in ("1.0", "1.0.1"):
        metadata.write_text(f"Name: Tool\nVersion: {written}\n")
        assert [version(), version()] == [written] * 2
    metadata.parent.rename(packages / "gone")
    assert version() is None
