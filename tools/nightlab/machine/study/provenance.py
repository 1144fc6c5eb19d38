"""Which agent stands behind a command."""

import os

from nightlab.contract.events.sessions import AgentRecord, SessionEnded
from nightlab.machine.study.lab import Lab
from nightlab.sessions.provenance import agent_record


def agent(lab: Lab) -> AgentRecord:
    """The live session's models. With no session, only what the launcher or loop.conf says."""
    if lab.by == "phase" and lab.host.session:
        return lab.host.session.agent_record
    if lab.by == "lab":
        if ended := lab.record.latest(SessionEnded, run=lab.state["run"]):
            return agent_record(ended.requested, ended.requested_source, ended.served)
        return agent_record(None, "none")
    if model := os.environ.get("LAB_MODEL"):
        return agent_record(model, "env")
    phase = "orchestrator" if lab.by == "orchestrator" else lab.state["phase"]
    conf = lab.host.conf
    return agent_record(None if conf.agent_for(phase) == "builtin" else conf.model(phase), "conf")
