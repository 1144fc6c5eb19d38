"""A trial's folder and events, the same whether the lab runs it or someone opens it by hand."""

import functools
import os
import platform
import secrets
import time
from collections.abc import Mapping
from pathlib import Path

import psutil

from nightlab.contract import layout
from nightlab.contract.clock import timestamp
from nightlab.contract.events import FORMAT
from nightlab.contract.events.base import replace
from nightlab.contract.events.trials import TrialDone, TrialKilled, TrialLaunched, TrialResult
from nightlab.record.store import Record
from nightlab.record.strict_json import Json
from nightlab.record.transaction import Transaction
from nightlab.sandbox import gpus


@functools.cache
def hardware() -> Json:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    models = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    known = {"cpu_model": models[0] if models else None, "gpus": gpus.installed()}
    return {
        "platform": platform.platform(),
        "machine": platform.machine(),
        "processor": platform.processor(),
        "hostname": platform.node(),
        "cpu_count": os.cpu_count(),
        "ram_gb": round(psutil.virtual_memory().total / 2**30, 1),
        **{key: value for key, value in known.items() if value},
    }


def lost_gpus() -> str | None:
    """Says so if the driver names fewer than at first. A script would fall back on the CPU."""
    had = len(hardware().get("gpus", ()))
    lost = had and had - len(gpus.installed())
    return f"{lost} of this machine's {had} GPUs no longer answer" if lost > 0 else None


def new_id(record: Record) -> str:
    while True:
        trial = f"{time.strftime('%Y%m%dT%H%M', time.gmtime())}-{secrets.token_hex(2)}"
        if not any(record.root.glob(f"{layout.RUNS}/*/trials/{trial}")):
            return trial


def open_trial(tx: Transaction, msg: str, launch: TrialLaunched, particulars: Json) -> Json:
    """Write config.json and `trial.launch`. Returns the config."""
    state, trial = tx.state, launch.trial
    config = {
        "format": FORMAT,
        "trial_id": trial,
        "run": state["run"],
        "revision": state["revision"],
        "phase": state["phase"],
        "start_time": timestamp(),
        "hardware": hardware(),
        **particulars,
    }
    tx.write_json(f"{layout.trial(state['run'], trial)}/config.json", config)
    tx.emit(msg, launch)
    return config


def launch_of(record: Record, trial: str) -> tuple[TrialLaunched, Json]:
    """An open trial's `trial.launch`, and its config as that wrote it."""
    launch = next(e for e in record.this_run(TrialLaunched) if e.trial == trial)
    folder = layout.trial(launch.event["run"], trial)
    return launch, record.read_json(launch, f"{folder}/config.json")


def close_trial(
    tx: Transaction,
    config: Json,
    texts: Mapping[str, str],
    msg: str,
    done: TrialDone,
    kill_reason: str | None,
) -> None:
    """Write the trial's files and `trial.done`, with `kill` before it if there is a reason."""
    ending = {"ended_at": timestamp(), "outcome": "killed" if kill_reason else "done"}
    if kill_reason:
        ending["kill_reason"] = kill_reason
        killed = TrialKilled(exp=done.exp, trial=done.trial, reason=kill_reason)
        tx.emit(f"{done.exp}: {kill_reason}", killed)
    if isinstance(done, TrialResult):
        ending["status"] = done.status
    folder = layout.trial(config["run"], config["trial_id"])
    tx.write_json(f"{folder}/config.json", {**config, **ending})
    for name, text in texts.items():
        tx.write(f"{folder}/{name}", text)
    tx.emit(msg, replace(done, verdict=done.verdict, killed=bool(kill_reason)))
