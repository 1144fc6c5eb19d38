"""The loop. What it does next follows from the record alone, so it can be killed at any moment."""

import time
from collections.abc import Callable
from dataclasses import replace

from nightlab.agents.base import Outcome
from nightlab.contract.clock import duration, timestamp
from nightlab.contract.errors import LabError
from nightlab.driver import sessions
from nightlab.machine import budget, gates, jobs, phases
from nightlab.machine.lab import Lab
from nightlab.protocol.conf import Conf
from nightlab.record.git import GitError

SESSIONS_KEEP_FAILING = 2
LONGEST_BACKOFF_SECONDS = 600
PUSH_SECONDS = 120
_WRAP_UP = ("analyze", "decide", "conclude")


class Loop:
    def __init__(
        self, lab: Lab, say: Callable[[str], None], *, max_sessions: int, wait: bool
    ) -> None:
        self._lab, self._conf, self._say = lab, lab.host.conf, say
        self._sessions_left, self._wait = max_sessions, wait
        self._failures = self._idle = 0
        self._pushed = 0

    def run(self) -> int:
        """Returns the exit code."""
        lab = self._lab
        try:
            while not lab.host.stopping.is_set() and self._step():
                pass
        finally:
            lab.record.commit("Add the trials so far")
            self._push()
        return SESSIONS_KEEP_FAILING if self._failures >= self._conf.max_failures else 0

    def _step(self) -> bool:
        """Do the next thing. Returns whether there may be more."""
        lab = self._lab
        if lab.state["status"] == "concluded" or self._failures >= self._conf.max_failures:
            return False
        if lab.state["awaiting"]:
            return self._wait and self._await_answer()
        if lab.memory["jobs"]:
            jobs.run_waiting(lab)
        elif lab.memory["turn"] == "lab":
            phases.advance(lab)
            self._push()
        elif self._sessions_left == 0:
            self._say("Stopped at the cap on sessions. Run ./loop.sh again to go on.")
            return False
        elif conf := self._next_agent():
            self._sessions_left -= 1
            self._react(sessions.hold(lab, conf))
        return True

    def _await_answer(self) -> bool:
        self._push()
        self._say("Waiting for your answer: tools/lab gate resolve --approve|--reject")
        while self._lab.state["awaiting"] and not self._lab.host.stopping.wait(0.2):
            pass
        return True

    def _next_agent(self) -> Conf | None:
        """The settings for the next session, or None if the owner must be asked first."""
        lab, conf, phase = self._lab, self._conf, self._lab.state["phase"]
        if self._idle >= conf.max_no_progress:
            why = " ".join(lab.memory["held"]) or "They ended without moving the record."
            gates.request(lab, "stalled", f"{self._idle} {phase} sessions made no progress. {why}")
            self._idle = 0
            return None
        try:
            if conf.agent_for(phase) != "builtin":
                budget.admit(lab, budget.session_cost(lab, phase), f"the {phase} session")
        except LabError as refusal:
            if phase in _WRAP_UP:
                self._say(f"The budget is spent, so the builtin agent does the {phase} phase.")
                return replace(conf, agents={phase: "builtin"})
            if isinstance(refusal, gates.NeedsOwner):
                refusal.open_gate(lab)
            else:
                phases.abandon(lab, "The budget is spent, and the owner added no more.")
            return None
        return conf

    def _react(self, held: sessions.Held) -> None:
        outcome = held.outcome
        if outcome.status == "unusable":
            raise LabError(f"{outcome.detail} The session's log: {held.log}")
        if outcome.status == "usage_limit":
            self._sessions_left += 1
            self._wait_for_reset(outcome)
        elif outcome.status in ("failed", "overloaded"):
            self._failures += 1
            self._back_off(held.log)
        elif outcome.status != "interrupted":
            self._failures = 0
            self._idle = 0 if held.moved else self._idle + 1
        if held.moved:
            self._push()

    def _wait_for_reset(self, outcome: Outcome) -> None:
        until = max(outcome.resets_at or 0, time.time() + self._conf.backoff_sec)
        self._say(f"The agent's usage limit is reached. Waiting until {timestamp(until)}.")
        self._lab.host.stopping.wait(until - time.time())

    def _back_off(self, log: str) -> None:
        if self._failures >= self._conf.max_failures:
            self._say(f"{self._failures} sessions in a row have failed. The last one's log: {log}")
            return
        seconds = min(self._conf.backoff_sec * 2 ** (self._failures - 1), LONGEST_BACKOFF_SECONDS)
        self._say(f"Trying again in {duration(seconds)}.")
        self._lab.host.stopping.wait(seconds)

    def _push(self) -> None:
        record = self._lab.record
        if not self._conf.push or self._pushed == record.state["seq"]:
            return
        self._pushed = record.state["seq"]
        try:
            record.git.run(
                "-c", "push.autoSetupRemote=true", "push", "--quiet", timeout=PUSH_SECONDS
            )
        except GitError as error:
            self._say(
                f"Not pushed; the loop goes on, and will try again. {record.redactor.text(str(error))}"
            )
