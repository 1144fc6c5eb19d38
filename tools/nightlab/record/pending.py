"""What is under way, from the copies of events' data that state.json keeps."""

from nightlab.contract.events.gates import GateRequested
from nightlab.contract.events.sessions import SessionStarted
from nightlab.contract.events.trials import JobRequested
from nightlab.record.view import View


class OpenSession(SessionStarted):
    phase: str
    run: int


class OpenGate(GateRequested):
    @property
    def seq(self) -> int:
        return int(vars(self)["seq"])


class WaitingJob(JobRequested):
    job: int
    """Its request's `seq`."""


def session(record: View) -> OpenSession | None:
    return OpenSession.from_json(data) if (data := record.state["lab"]["session"]) else None


def gate(record: View) -> OpenGate | None:
    return OpenGate.from_json(data) if (data := record.state["lab"]["gate"]) else None


def jobs(record: View) -> list[WaitingJob]:
    return list(map(WaitingJob.from_json, record.state["lab"]["jobs"]))
