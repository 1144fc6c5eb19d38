"""Which NVIDIA devices a launch gets."""

import os
from collections.abc import Iterable, Mapping

from nightlab.sandbox.base import Launch

VISIBLE = "CUDA_VISIBLE_DEVICES"


def _pool(env: Mapping[str, str], installed: int) -> list[str]:
    named = env.get(VISIBLE, os.environ.get(VISIBLE))
    return list(map(str, range(installed))) if named is None else named.replace(",", " ").split()


def granted(launch: Launch) -> list[str]:
    """The first `gpus` of those that the launch, or else the lab, is confined to."""
    return _pool(launch.env, launch.gpus)[: launch.gpus]


def shares(each: int, installed: int) -> list[list[str]]:
    """The lab's devices, `each` to a share. With too few for one, a trial gets what there is."""
    pool = _pool({}, max(installed, each))
    return [pool[start : start + each] for start in range(0, len(pool) - each + 1, each)] or [pool]


def naming(devices: Iterable[str]) -> dict[str, str]:
    return {VISIBLE: ",".join(devices)}


def environment(launch: Launch) -> dict[str, str]:
    return {**launch.env, **naming(granted(launch))}
