"""A real Ray cluster of two nodes, where only loopback exists and projects cannot be seen.

Ray's defaults reach outward, so neither it nor a `lab` that joins it ever runs anywhere else.
Run as a script, this is the process that holds the namespaces and starts the nodes.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil

PATH = "/usr/bin:/bin"
HOST = "127.0.0.2"  # Ray would replace 127.0.0.1 with its route to the outside
ADDRESS = f"{HOST}:6379"
_SEVERAL_NODES = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"
_RAY = [sys.executable, "-u", Path(sys.executable).with_name("ray")]
_SET_UP = 'ip link set lo up && mount -t tmpfs none "$1" && shift && exec "$@"'


class RayCluster:
    """The head has two logical GPUs. Whatever lies under `home` is the lab's machine's alone."""

    def __init__(self, cpus=1):
        # Ray's sockets need a short path.
        self.folder = Path(tempfile.mkdtemp(prefix="ray")).resolve()
        self.home, self.scratch, self._cpus = self.folder / "lab", self.folder / "nodes", cpus
        self.home.mkdir()
        self.scratch.mkdir()
        # Without this, Ray asks which cloud it is in.
        (self.folder / "ray_bootstrap_config.yaml").write_text("{}")
        self.env = {
            "PATH": PATH,
            "HOME": str(self.folder),
            "RAY_TMPDIR": str(self.folder),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:18080/",
            _SEVERAL_NODES: "0",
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
            self.head = self._ask(port=6379, include_dashboard=False, num_gpus=2)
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
        self.worker = self._ask(address=ADDRESS, num_gpus=0)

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


def _start_node(options):
    """`ray start` stays in the foreground, so that the node's processes are ours to find."""
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    # The switch that keeps Ray from seeking its route to the outside also forbids joining.
    role, env = ([], {_SEVERAL_NODES: "1"}) if "address" in options else (["--head"], {})
    start = psutil.Popen(
        [*_RAY, "start", "--block", f"--node-ip-address={HOST}", '--resources={"TPU": 0}',
         *role, *flags],
        env={**os.environ, **env}, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True,
    )  # fmt: skip
    assert any("Ray runtime started" in line for line in start.stdout)
    return start


def _hold():
    os.environ["PATH"] = PATH
    subprocess.run([*_RAY, "get-auth-token", "--generate"], stdout=subprocess.DEVNULL, check=True)
    starts = []  # kept, or their pipes would close
    for line in sys.stdin:
        starts.append(_start_node(json.loads(line)))
        raylet = next(child for child in starts[-1].children() if child.name() == "raylet")
        name = re.search(r"--node_id=(\w{12})", " ".join(raylet.cmdline()))[1]
        print(json.dumps({"name": name, "pid": raylet.pid}), flush=True)


if __name__ == "__main__":
    _hold()
