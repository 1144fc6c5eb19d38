"""Which GPUs a launch gets. ROCm obeys CUDA's variable too."""

import glob
import os
import subprocess
from collections.abc import Iterable, Mapping
from itertools import takewhile
from pathlib import Path

from nightlab.sandbox.base import Launch

VISIBLE = "CUDA_VISIBLE_DEVICES"
_NVIDIA, _WSL, _ROCM = "/dev/nvidia*", "/dev/dxg", "/dev/kfd"
_ROCM_NODES = "/sys/class/kfd/kfd/topology/nodes"


def device_files() -> list[str]:
    """/dev/dri also holds the screen's devices, so it goes only with ROCm."""
    patterns = (_NVIDIA, _WSL, *((_ROCM, "/dev/dri") if os.path.exists(_ROCM) else ()))
    return [path for pattern in patterns for path in sorted(glob.glob(pattern))]


def installed() -> list[str]:
    """Their names."""
    query = ["nvidia-smi", "--query-gpu=name,memory.total", "--format=csv,noheader"]
    try:
        return subprocess.check_output(query, text=True, timeout=10).splitlines()
    except (OSError, subprocess.SubprocessError):
        nodes = sorted(Path(_ROCM_NODES).glob("*/gpu_id"))
        return ["AMD GPU" for node in nodes if node.read_text().strip() != "0"]  # 0 is a CPU


def usable(count: int) -> int:
    """Of so many installed, those that the owner's own variable leaves to the lab."""
    return len(_pool({}, count)) if count else 0


def _pool(env: Mapping[str, str], count: int) -> list[str]:
    named = env.get(VISIBLE, os.environ.get(VISIBLE))
    if named is None:
        return list(map(str, range(count)))
    return list(takewhile(lambda name: name != "-1", named.replace(",", " ").split()))


def granted(launch: Launch) -> list[str]:
    """The first `gpus` of those that the launch, or else the lab, is confined to."""
    return _pool(launch.env, launch.gpus)[: launch.gpus]


def shares(each: int, count: int) -> list[list[str]]:
    """The lab's devices, `each` to a share. With too few for one, a trial gets what there is."""
    pool = _pool({}, max(count, each))
    return [pool[start : start + each] for start in range(0, len(pool) - each + 1, each)] or [pool]


def naming(devices: Iterable[str]) -> dict[str, str]:
    return {VISIBLE: ",".join(devices)}


def environment(launch: Launch) -> dict[str, str]:
    return {**launch.env, **naming(granted(launch))}
