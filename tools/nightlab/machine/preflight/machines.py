"""Whether the machines have room for the trials, and whether each node can run one."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from nightlab.contract.errors import LabError
from nightlab.machine.preflight import rehearsal
from nightlab.machine.preflight.rehearsal import CheckLine, fatal
from nightlab.machine.running import placement
from nightlab.machine.sealing import seal
from nightlab.machine.study import current
from nightlab.machine.study.lab import Lab
from nightlab.record.strict_json import Json
from nightlab.trials.cluster.connection import LiveNode
from nightlab.trials.cluster.pool import Cluster, words
from nightlab.trials.cluster.slot import NAME_LENGTH
from nightlab.trials.executor import local_devices
from nightlab.trials.tree import Export
from nightlab.trials.workspace import SCORERS_FOLDER

TOPIC = "cluster"
_VISIT_SECONDS = 30
_VISITS_AT_ONCE = 32


def lines(lab: Lab, *, visit: bool) -> Iterator[CheckLine]:
    """`visit` runs an empty trial on each node that is large enough."""
    grants = current.protocol(lab.record).front.trial
    if lab.host.conf.executor == "local":
        if (slots := len(local_devices(grants.gpus, grants.parallel))) < grants.parallel:
            text = f"Each trial gets GPUs of its own, so only {slots} will run at a time."
            yield CheckLine("trial.gpus", "warning", text)
    elif lab.record.git.exists:
        try:
            yield from _cluster(lab, visit=visit)
        except LabError as error:
            yield fatal(TOPIC, error)


def _cluster(lab: Lab, *, visit: bool) -> Iterator[CheckLine]:
    placement.require_token(lab)
    with (
        seal.workspace(lab, rehearsal.tree(lab.record)) as space,
        Cluster(space, lab.host.conf, lambda _node: None) as cluster,
    ):
        members, parallel = cluster.fitting(), space.grants.parallel
        room = sum(each.room_for(cluster.needs) for each in members)
        text = f"room for {room} at once ({words(cluster.needs)}); `trial.parallel` is {parallel}"
        yield CheckLine(TOPIC, "ok", text)
        if visit:
            tree = space.export((SCORERS_FOLDER,))
            with ThreadPoolExecutor(_VISITS_AT_ONCE) as visitors:
                yield from visitors.map(partial(_visit, cluster, tree, space.environment), members)


def _visit(cluster: Cluster, tree: Export, usual: Json, member: LiveNode) -> CheckLine:
    name, deadline = member.id[:NAME_LENGTH], time.monotonic() + _VISIT_SECONDS
    title = f"node {name} ({member.host})"
    try:
        slot = cluster.take_for(tree, name, lambda: time.monotonic() > deadline)
    except LabError as error:
        return fatal(TOPIC, f"{member.host}: {error}")
    if slot:
        cluster.release(slot)
    if not (slot and slot.node and slot.name == name):
        return CheckLine(TOPIC, "warning", f"{title} is busy or gone, so it was not tried.")
    if slot.node.environment != usual:
        unlike = placement.differences(usual, slot.node.environment)
        text = f"{title} is unlike this machine, so a sealed run will stop to ask. {unlike}"
        return CheckLine(TOPIC, "warning", text)
    return CheckLine(TOPIC, "ok", f"{title} has the sandbox, and this machine's packages")
