"""Which NVIDIA devices a launch gets."""

import os

from nightlab.sandbox.base import Launch

VISIBLE = "CUDA_VISIBLE_DEVICES"


def granted(launch: Launch) -> list[str]:
    """The first `gpus` of those that the launch, or else the lab, is confined to."""
    pool = launch.env.get(VISIBLE, os.environ.get(VISIBLE))
    if pool is None:
        return [str(index) for index in range(launch.gpus)]
    return pool.replace(",", " ").split()[: launch.gpus]


def environment(launch: Launch) -> dict[str, str]:
    return {**launch.env, VISIBLE: ",".join(granted(launch))}
