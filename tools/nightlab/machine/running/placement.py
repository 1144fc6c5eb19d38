"""The executor that loop.conf asks for, and what a cluster may not do without the owner."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from nightlab.machine.study import gates
from nightlab.machine.study.lab import Lab
from nightlab.record.strict_json import Json
from nightlab.trials.executor import Executor, Local, Node, Unplaceable
from nightlab.trials.workspace import Workspace

_MOST_NAMED = 5


@contextmanager
def executor(
    lab: Lab, workspace: Workspace, admit: Callable[[Node], None] = lambda _node: None
) -> Iterator[Executor]:
    if lab.host.conf.executor == "local":
        yield Local(workspace)
        return
    from nightlab.trials.cluster.pool import Cluster

    if workspace.root != lab.root:
        raise Unplaceable("A cluster cannot show `workdir`. Set `executor=local` in loop.conf.")
    require_token(lab)
    with Cluster(workspace, lab.host.conf, admit) as cluster:
        yield cluster


def require_token(lab: Lab) -> None:
    """Ray joins a cluster only in the cluster's own mode, so this variable tells it."""
    is_open = os.environ.get("RAY_AUTH_MODE", "").lower() == "disabled"
    if is_open and lab.host.isolation.level == "enforced":
        raise Unplaceable(
            "With RAY_AUTH_MODE=disabled, any session could have Ray run code outside its sandbox. "
            "Start the cluster with its token, or set `isolation=audited` in loop.conf."
        )


def admit_to_sealed_run(lab: Lab, workspace: Workspace, sealed_digest: str, node: Node) -> None:
    """This machine's environment has passed already: it is the sealed one, or was approved."""
    digest = node.environment_digest
    if digest in (sealed_digest, workspace.environment_digest):
        return
    with lab.record.mutex:
        gates.ensure_approved(
            lab,
            gates.digest_of("environment", lab.state["run"], digest),
            f"Node {node.name} does not have the sealed environment. "
            f"{differences(workspace.environment, node.environment)} Put that right, or leave it "
            "if it does not matter, and approve; or reject to have the run abandoned.",
            otherwise='Fix the node, or run `lab run abandon --reason "environment"`.',
            about={"environment": digest, **gates.OR_ABANDON},
        )


def differences(usual: Json, found: Json) -> str:
    """How a node's environment differs from this machine's, in a sentence."""

    def installed(environment: Json) -> set[str]:
        on_path = (f"{name} {version}" for name, version in environment["packages"].items())
        virtualenvs = environment["virtualenvs"].items()
        return {*on_path, *(f"{name} in {path}" for path, names in virtualenvs for name in names)}

    def some(names: set[str]) -> str:
        more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
        return ", ".join(sorted(names)[:_MOST_NAMED]) + more

    here, there = installed(usual), installed(found)
    sides = (("has", there - here), ("lacks", here - there))
    return f"It {', and '.join(f'{verb} {some(names)}' for verb, names in sides if names)}."
