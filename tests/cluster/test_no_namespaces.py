"""A machine whose kernel allows no user namespaces, as on many clusters."""

import subprocess

import pytest

from support import backends
from support.study import LAB

pytestmark = pytest.mark.slow

# The limit is that of a namespace made for it, in which `lab` then has no privilege.
TURNED_OFF = [
    "unshare", "--user", "--map-user=1000", "--map-group=1000", "--keep-caps", "sh", "-ec",
    "echo 0 >/proc/sys/user/max_user_namespaces; "
    'exec setpriv --inh-caps=-all --ambient-caps=-all "$@"', "sh",
]  # fmt: skip


def lab(study, command):
    backends.require("bubblewrap")
    done = subprocess.run(
        [*TURNED_OFF, *LAB, command],
        cwd=study.root, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
    )  # fmt: skip
    assert "User namespaces are turned off" in done.stdout
    assert "sudo sysctl user.max_user_namespaces=" in done.stdout
    assert "AppArmor" not in done.stdout
    return done


def test_by_default_the_night_runs_audited_and_says_why(study):
    check = lab(study, "check")
    assert (check.returncode, "audited (sessions in process" in check.stdout) == (0, True)
    assert lab(study, "loop").returncode == 0
    assert study.last("run.done")["findings"] == {"H1": "SUPPORTED"}


@pytest.mark.parametrize("demand", [{"isolation": "enforced"}, {"sandbox": "bubblewrap"}], ids=str)
def test_a_night_that_demands_a_sandbox_does_not_start(study, demand):
    study.conf(**demand)
    assert (lab(study, "check").returncode, lab(study, "loop").returncode) == (1, 1)
    assert not (study / "events.jsonl").exists()
