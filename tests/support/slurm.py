"""A real Slurm of one node, in namespaces where only loopback exists.

Even `sinfo -V` makes a DNS lookup, so no Slurm command ever runs anywhere else.
"""

import os
import re
import shutil
import subprocess
from contextlib import contextmanager

import psutil

from support import backends, waiting

CONF = """\
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
StateSaveLocation=/run/state
SlurmdSpoolDir=/run/spool
ProctrackType=proctrack/linuxproc
MailProg=/bin/true
SchedulerParameters=batch_sched_delay=0,sched_interval=1
NodeName=localhost NodeAddr=127.0.0.1 CPUs=1
PartitionName=all Nodes=ALL Default=YES
"""
# Slurm resolves no address until there is one besides 127.0.0.1. This shell is the first process of
# its namespace, so every daemon and job ends when its input closes.
_HOLD = """
ip link set lo up
ip address add 127.0.0.2/8 dev lo
hostname localhost
mount -t tmpfs -o mode=755 none /run
mkdir /run/munge /run/state /run/spool
mungekey --keyfile=/run/munge/key
munged --force --key-file=/run/munge/key --log-file=/run/munge/log --seed-file=/run/munge/seed
slurmctld -D >&2 &
slurmd -D >&2 &
echo started
read _
"""


class Slurm:
    def __init__(self, pid, env):
        self._inside = ["nsenter", f"--target={pid}", "--net", "--mount", "--uts", "--pid"]
        self._env = env

    def sh(self, script, cwd="/"):
        """What a shell script prints, run on the node."""
        command = [*self._inside, f"--wd={cwd}", "sh", "-ec", script]
        return subprocess.check_output(command, env=self._env, text=True)

    def job(self, number):
        """Slurm's record of a job."""
        return dict(re.findall(r"(\w+)=(\S+)", self.sh(f"scontrol show job {number}")))

    def ended(self, number):
        """Wait for a job, and give its state and its exit code."""
        self.sh(f'while [ "$(squeue --noheader --jobs={number})" ]; do sleep 1; done')
        job = self.job(number)
        return job["JobState"], job["ExitCode"]


@contextmanager
def running(folder):
    if os.geteuid() or not all(map(shutil.which, ("slurmctld", "slurmd", "ip"))):
        backends.missing("Slurm needs root, and Debian's slurmctld, slurmd and iproute2.")
    (conf := folder / "slurm.conf").write_text(CONF)
    log = folder / "slurm.log"
    env = {"PATH": os.environ["PATH"], "HOME": os.environ["HOME"], "SLURM_CONF": str(conf)}
    spaces = ["--net", "--mount", "--uts", "--pid", "--mount-proc", "--kill-child"]
    with (
        log.open("w") as errors,
        subprocess.Popen(
            ["unshare", *spaces, "sh", "-ec", _HOLD],
            env=env, cwd="/", stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors,
        ) as holder,
    ):  # fmt: skip
        assert holder.stdout.readline(), log.read_text()
        slurm = Slurm(psutil.Process(holder.pid).children()[0].pid, env)
        waiting.until(lambda: slurm.sh("sleep 0.2; sinfo --noheader --format=%T") == "idle\n")
        yield slurm
