"""A trial's folder and events, the same whether the lab runs it or someone opens it by hand."""

import functools
import os
import platform
import secrets
import subprocess
import time
from collections.abc import Mapping
from pathlib import Path

import psutil

from nightlab.contract import layout
from nightlab.contract.clock import timestamp
from nightlab.contract.events import FORMAT, Event
from nightlab.record.store import Record
from nightlab.record.strict_json import Json
from nightlab.record.transaction import Transaction


def _gpus() -> list[str]:
    query = ["nvidia-smi", "--query-gpu=name,memory.total", "--format=csv,noheader"]
    try:
        return subprocess.check_output(query, text=True, timeout=10).splitlines()
    except (OSError, subprocess.SubprocessError):
        return []


@functools.cache
def hardware() -> Json:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    models = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    known = {"cpu_model": models[0] if models else None, "gpus": _gpus()}
    return {
        "platform": platform.platform(),
        "machine": platform.machine(),
        "processor": platform.processor(),
        "hostname": platform.node(),
        "cpu_count": os.cpu_count(),
        "ram_gb": round(psutil.virtual_memory().total / 2**30, 1),
        **{key: value for key, value in known.items() if value},
    }


def new_id(record: Record) -> str:
    while True:
        trial = f"{time.strftime('%Y%m%dT%H%M', time.gmtime())}-{secrets.token_hex(2)}"
        if not any(record.root.glob(f"{layout.RUNS}/*/trials/{trial}")):
            return trial


def open_trial(tx: Transaction, trial: str, msg: str, particulars: Json, data: Json) -> Json:
    """Write config.json and `trial.launch`. Returns the config."""
    state = tx.state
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
    tx.emit(
        "trial.launch",
        msg,
        {"exp": config["exp_id"], "spec": config["spec"], "trial": trial, **data},
    )
    return config


def launch_of(record: Record, trial: str) -> tuple[Event, Json]:
    """An open trial's `trial.launch`, and its config as that wrote it."""
    launch = next(e for e in record.this_run("trial.launch") if e["data"]["trial"] == trial)
    return launch, record.read_json(launch, f"{layout.trial(launch['run'], trial)}/config.json")


def close_trial(
    tx: Transaction,
    config: Json,
    texts: Mapping[str, str],
    msg: str,
    data: Json,
    kill_reason: str | None,
) -> None:
    """Write the trial's files and `trial.done`, with `kill` before it if there is a reason."""
    identity = {"exp": config["exp_id"], "trial": config["trial_id"]}
    ending = {"ended_at": timestamp(), "outcome": "killed" if kill_reason else "done"}
    if kill_reason:
        ending["kill_reason"] = kill_reason
        tx.emit("kill", f"{config['exp_id']}: {kill_reason}", {**identity, "reason": kill_reason})
    if "status" in data:
        ending["status"] = data["status"]
    folder = layout.trial(config["run"], config["trial_id"])
    tx.write_json(f"{folder}/config.json", {**config, **ending})
    for name, text in texts.items():
        tx.write(f"{folder}/{name}", text)
    tx.emit("trial.done", msg, {"verdict": None, **data, **identity, "killed": bool(kill_reason)})
