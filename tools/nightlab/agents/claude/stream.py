"""Following Claude Code's events. Its prose is quoted to the owner, and decides nothing."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from nightlab.agents.base import Invocation, Outcome, Status, Tokens
from nightlab.agents.claude import sign_in
from nightlab.agents.claude.transcripts import SYNTHETIC, Spend
from nightlab.agents.program import ending, event, never_started, quote
from nightlab.contract import layout

OUT_OF_ROOM = {
    "max_turns": "The session used all its turns.",
    "budget_exhausted": "The session spent its budget.",
    "prompt_too_long": "The session filled the model's context.",
    "blocking_limit": "The session filled the model's context.",
    "rapid_refill_breaker": "The session's context filled again after each compaction.",
}
API_ERRORS: dict[str | None, tuple[Status, str]] = {
    "authentication_failed": ("unusable", f"Claude Code's sign-in was refused. {sign_in.REMEDY}"),
    "billing_error": ("unusable", "The account has no credit. Add some, or sign in another way."),
    "account_on_hold": ("unusable", "The account is on hold. Sign in to it to see why."),
    "oauth_org_not_allowed": (
        "unusable",
        f"Your organisation does not allow this sign-in. Ask it, or set {sign_in.API_KEY}.",
    ),
    "cloud_credential_error": ("unusable", "The cloud account's credentials failed. Renew them."),
    "model_not_found": ("unusable", f"The model is not available. Name another in {layout.CONF}."),
    "max_output_tokens": ("out_of_room", "The model's replies ran past its output limit."),
    "rate_limit": ("overloaded", "The API is limiting the rate of requests."),
    "overloaded": ("overloaded", "The API is overloaded."),
    "server_error": ("overloaded", "The API is overloaded or out of reach."),
}
NO_HOOKS = (
    "The SessionStart hook did not run. Claude Code ignores all of {settings} "
    "if one entry is invalid: fix the file, or restore it from git."
)
OVERAGE = f"The plan's limit is reached. `overage=true` in {layout.CONF} pays to go on."
USE_DONT_ASK = f"Set `permission_mode=dontAsk` in {layout.CONF}."
# The client would retry for three minutes. One retry stays, since it renews an expired sign-in.
MAX_REFUSALS = 2


@dataclass
class ClaudeConversation:
    invocation: Invocation
    permission_mode: str
    read_spend: Callable[[], Spend]
    settings: str
    subscribed: bool = False
    pays_overage: bool = False
    served: list[str] = field(default_factory=list)
    _hooks_ran: bool = False
    _started: bool = False
    _refusals: int = 0
    _used_overage: bool = False
    _unusable: str | None = None
    _api_error: str | None = None
    _limit: Mapping[str, Any] = field(default_factory=dict)
    _result: Mapping[Any, Any] = field(default_factory=dict)

    def read(self, line: str) -> str | None:
        match event(line):
            case {"type": "system", **notice}:
                self._unusable = self._unusable or self._objection(notice)
            case {"type": "assistant", "message": {"model": str(model)}, **reply}:
                self._note_reply(model, reply)
            case {"type": "rate_limit_event", "rate_limit_info": dict(limit)}:
                self._limit = limit
                self._used_overage |= limit.get("isUsingOverage") is True
            case {"type": "result", **result}:
                self._result = result
        return self._unusable or (OVERAGE if self._must_wait else None)

    @property
    def _must_wait(self) -> bool:
        return self._used_overage and not self.pays_overage

    def finish(self, exit_code: int | None) -> Outcome:
        status, detail = self._judge(exit_code)
        spend = self.read_spend()
        tokens, delegated = spend.tokens(), spend.by_subagents()
        self.served += [model for model in tokens if model not in self.served]
        return Outcome(
            status,
            detail,
            resets_at=self._limit.get("resetsAt") if status == "usage_limit" else None,
            cost_usd=self._result.get("total_cost_usd", spend.cost_usd) if spend.priced else None,
            billed=not self.subscribed or (self._used_overage and self.pays_overage),
            tokens=tokens,
            subagent_tokens=sum(delegated, Tokens()),
            turns=len(spend.replies) - len(delegated) if tokens else None,
            subagent_turns=len(delegated) if tokens else None,
        )

    def _objection(self, notice: object) -> str | None:
        match notice:
            case {"hook_event": "SessionStart", "outcome": outcome, **hook} if not self._started:
                self._hooks_ran = outcome == "success"
                if not self._hooks_ran:
                    return f"The SessionStart hook failed: {quote(hook.get('stderr') or outcome)}"
            case {"permissionMode": mode} if mode != self.permission_mode:
                change = f"Claude Code changed permission mode `{self.permission_mode}` to `{mode}`"
                return f"{change}. {USE_DONT_ASK}"
            case {"tag": "auto_mode_no_server_check"}:
                return f"This endpoint does not offer the checks that `auto` needs. {USE_DONT_ASK}"
            case {"subtype": "init"}:
                self._started = True
                return None if self._hooks_ran else NO_HOOKS.format(settings=self.settings)
            case {"subtype": "api_retry", "error": "authentication_failed" as error}:
                self._refusals += 1
                return API_ERRORS[error][1] if self._refusals >= MAX_REFUSALS else None
        return None

    def _note_reply(self, model: str, reply: Mapping[Any, Any]) -> None:
        if not reply.get("parent_tool_use_id"):
            self._api_error = reply.get("error")
        if model != SYNTHETIC:
            self._refusals = 0
            self.served += [] if model in self.served else [model]

    def _judge(self, exit_code: int | None) -> tuple[Status, str]:
        if self._unusable:
            return "unusable", self._unusable
        if self._must_wait:
            return "usage_limit", OVERAGE
        if self._result:
            return self._judge_result(exit_code)
        if not self._started:
            return never_started("Claude Code", exit_code)
        return "failed", ending("Claude Code", exit_code)

    def _judge_result(self, exit_code: int | None) -> tuple[Status, str]:
        # `subtype` says "success" for most failures, and an interrupt exits with 0.
        reason = self._result.get("terminal_reason")
        if reason == "completed" and not self._result.get("is_error") and not exit_code:
            return "ok", ""
        if reason in OUT_OF_ROOM:
            return "out_of_room", OUT_OF_ROOM[reason]
        rejected = self._api_error == "rate_limit" and self._limit.get("status") == "rejected"
        if rejected or "five_hour_line_reached" in (reason, self._api_error):
            return "usage_limit", "The subscription has reached its usage limit."
        status, cause = API_ERRORS.get(self._api_error, ("failed", f"It ended as `{reason}`."))
        said = self._result.get("result")
        return status, f"{cause} Claude Code said: {quote(said)}" if said else cause
