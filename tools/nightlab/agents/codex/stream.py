"""Following Codex's events. It names neither the model that answered nor a cost."""

from dataclasses import dataclass, field

from nightlab.agents.base import UNKNOWN_MODEL, Invocation, Outcome, Status, Tokens
from nightlab.agents.codex.rollouts import Rollouts, ThreadUsage
from nightlab.agents.program import ending, event, never_started, quote
from nightlab.contract import layout

SIGN_IN_REMEDY = (
    f"Put OPENAI_API_KEY=<your key> in {layout.DOTENV}, "
    f"or run `codex login` and set `isolation=audited` in {layout.CONF}."
)
REFUSED = (401, 403, "unauthorized")
NO_MODEL = (404, "model_not_found")
BUSY = (
    *(408, 429, *range(500, 600)),
    *("rate_limit_exceeded", "server_overloaded", "internal_server_error"),
    *("http_connection_failed", "response_too_many_failed_attempts"),
    *("response_stream_connection_failed", "response_stream_disconnected"),
)


@dataclass
class CodexConversation:
    invocation: Invocation
    rollouts: Rollouts
    pays_per_token: bool
    subscribed: bool = False
    served: list[str] = field(default_factory=list)
    _thread: str | None = None
    _completed: bool = False
    _complaint: str | None = None

    def read(self, line: str) -> str | None:
        match event(line):
            case {"type": "thread.started", "thread_id": str(thread)}:
                self._thread = thread
            case {"type": "turn.completed"}:
                self._completed = True
            case {"type": "turn.failed", "error": {"message": message}}:
                self._complaint = f"Codex said: {quote(message)}"
        return None

    def finish(self, exit_code: int | None) -> Outcome:
        if self._thread is None:
            return Outcome(*never_started("Codex", exit_code))
        account = self.rollouts.account(self._thread)
        status, detail = self._judge(account, exit_code)
        replies = [*account.own.values(), *account.delegated.values()]
        return Outcome(
            status,
            f"{detail} {self._complaint}" if self._complaint else detail,
            billed=not self.subscribed,
            resets_at=account.resets_at if status == "usage_limit" else None,
            tokens={UNKNOWN_MODEL: sum(replies, Tokens())} if replies else {},
            subagent_tokens=sum(account.delegated.values(), Tokens()),
            turns=len(account.own) if replies else None,
            subagent_turns=len(account.delegated) if replies else None,
        )

    def _judge(self, account: ThreadUsage, exit_code: int | None) -> tuple[Status, str]:
        if self._completed and not exit_code:
            return "ok", ""
        if account.error == "usage_limit_exceeded":  # Codex's name for an empty account too
            if self.pays_per_token and account.resets_at is None:
                return "unusable", "The account has no credit. Add some, or sign in another way."
            return "usage_limit", "The subscription has reached its usage limit."
        if account.error == "context_window_exceeded":
            return "out_of_room", "The session filled the model's context."
        if account.error in REFUSED:
            return "unusable", f"Codex's sign-in was refused. {SIGN_IN_REMEDY}"
        if account.error in NO_MODEL:
            return "unusable", f"The model is not available. Name another in {layout.CONF}."
        if account.error in BUSY:
            return "overloaded", "The API is overloaded or out of reach."
        return "failed", ending("Codex", exit_code)
