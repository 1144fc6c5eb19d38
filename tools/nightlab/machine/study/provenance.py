"""Which agent stands behind a command."""

import os

from nightlab.machine.study.lab import Lab
from nightlab.record.strict_json import Json
from nightlab.sessions.provenance import agent_record


def agent(lab: Lab) -> Json:
    """The live session's models. With no session, only what the launcher or loop.conf says."""
    if lab.by == "phase" and lab.host.session:
        return lab.host.session.agent_record
    if lab.by == "lab":
        ended, unknown = (
            lab.record.latest("session.end", run=lab.state["run"]),
            agent_record(None, "none"),
        )
        return {key: ended["data"][key] for key in unknown} if ended else unknown
    if model := os.environ.get("LAB_MODEL"):
        return agent_record(model, "env")
    phase = "orchestrator" if lab.by == "orchestrator" else lab.state["phase"]
    conf = lab.host.conf
    return agent_record(None if conf.agent_for(phase) == "builtin" else conf.model(phase), "conf")
