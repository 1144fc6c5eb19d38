"""A real Ray cluster of two nodes, where only loopback exists and projects cannot be seen.

Ray's defaults reach outward, so neither it nor a `lab` that joins it ever runs anywhere else.
Run as a script, this is the process that holds the namespaces and starts the nodes.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil

PATH = "/usr/bin:/bin"
ADDRESS = "127.0.0.1:6379"
_SET_UP = 'ip link set lo up && mount -t tmpfs none "$1" && shift && exec "$@"'


class RayCluster:
    """The head has two logical GPUs. Whatever lies under `home` is the lab's machine's alone."""

    def __init__(self, cpus=1):
        # Ray's sockets need a short path.
        self.folder = Path(tempfile.mkdtemp(prefix="ray")).resolve()
        self.home, self.scratch, self._cpus = self.folder / "lab", self.folder / "nodes", cpus
        self.home.mkdir()
        self.scratch.mkdir()
        (self.folder / "ray_bootstrap_config.yaml").write_text(
            "{}"
        )  # or it asks which cloud it is in
        self.env = {
            "PATH": PATH,
            "HOME": str(self.folder),
            "RAY_TMPDIR": str(self.folder),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:18080/",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_worker_niceness": "0",  # at its 15, other tests would starve the nodes
        }
        self._started = []

    def __enter__(self):
        as_root = ["--map-root-user"] if os.geteuid() else []
        with (self.folder / "holder.log").open("w") as log:
            self._holder = subprocess.Popen(
                ["unshare", *as_root, "--net", "--mount", "sh", "-c", _SET_UP, "sh", self.home,
                 sys.executable, "-I", __file__],
                env={**self.env, "PATH": f"{PATH}:/usr/sbin:/sbin", "TMPDIR": str(self.scratch)},
                cwd="/", stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, text=True,
                start_new_session=True,
            )  # fmt: skip
        try:
            self.head = self._ask(gcs_server_port=6379, include_dashboard=False, num_gpus=2)
            self.add_worker()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        with self._holder:
            _kill([*self._started, *self.processes()])
        shutil.rmtree(self.folder, ignore_errors=True)

    def _ask(self, **node):
        with suppress(BrokenPipeError):
            print(json.dumps({"num_cpus": self._cpus, **node}), file=self._holder.stdin, flush=True)
        answer = self._holder.stdout.readline()
        assert answer, (self.folder / "holder.log").read_text()
        self._started += self.processes()
        return json.loads(answer)

    def add_worker(self):
        self.worker = self._ask(num_gpus=0)

    def processes(self):
        with suppress(psutil.NoSuchProcess):
            holder = psutil.Process(self._holder.pid)
            return [*holder.children(recursive=True), holder]
        return []

    def inside(self, *spaces):
        """What a command starts with, to run in these of the cluster's namespaces."""
        as_root = ["--user", "--preserve-credentials"] if os.geteuid() else []
        return ["nsenter", f"--target={self._holder.pid}", *as_root, *spaces]

    def on_nodes(self, script, *arguments):
        """What a shell script prints, run among the files that the nodes see."""
        command = [*self.inside("--net", "--mount"), "sh", "-ec", script, "sh", *arguments]
        return subprocess.check_output(command, env=self.env, text=True)

    def spawn(self, command, cwd, **env):
        """Start a process on the lab's machine, which shares only the nodes' network."""
        return subprocess.Popen(
            [*self.inside("--net"), *command],
            env={**self.env, "TMPDIR": str(self.home), **env},
            cwd=cwd, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
        )  # fmt: skip


def _kill(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def _hold():
    from ray.cluster_utils import Cluster

    os.environ["PATH"] = PATH
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    cluster = Cluster()
    for line in sys.stdin:
        asked = json.loads(line)
        node = cluster.add_node(node_ip_address="127.0.0.1", resources={"TPU": 0}, **asked)
        raylet = node.all_processes["raylet"][0].process.pid
        print(json.dumps({"name": node.node_id[:12], "pid": raylet}), file=answers, flush=True)


if __name__ == "__main__":
    _hold()
