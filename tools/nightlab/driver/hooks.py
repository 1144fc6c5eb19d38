"""lab hook: Claude Code's hooks. They advise; the driver enforces whatever they say."""

from nightlab.agents import guard
from nightlab.commands.call import Call
from nightlab.commands.parser import Parser
from nightlab.contract import layout
from nightlab.contract.errors import LabError
from nightlab.record import files, strict_json
from nightlab.record.strict_json import Json
from nightlab.record.view import View

BLOCK = 2
HANDOFF_SECTIONS = (
    "Just happened", "State of the run", "Next phase should", "Open questions / risks",
    "For the human",
)  # fmt: skip


def _parser(parser: Parser) -> None:
    parser.does(hook, "nothing")
    parser.add_argument("event", choices=_HOOKS, help="its JSON payload comes on standard input")


def _session_start(call: Call, _payload: Json) -> str | None:
    if call.host and call.host.session:
        call.print(call.host.session.request.briefing)
    else:
        state = View(call.project).state
        call.print(
            f"This is a nightlab project, in its {state['phase']} phase ({state['status']}). "
            "`tools/lab status` says more. Only `tools/lab` writes its record."
        )
    return None


def _is_not_record(path: str) -> bool:
    return not layout.within(path, layout.RECORD) or "/specs/" in path


def _pre_tool_use(call: Call, payload: Json) -> str | None:
    session = call.host.session if call.host else None
    return guard.objection(payload, call.project, session.may_write if session else _is_not_record)


def _stop(call: Call, payload: Json) -> str | None:
    """Asks once. If the session still ends without a handoff, the driver logs that."""
    session = call.host.session if call.host else None
    if session is None or payload.get("stop_hook_active"):
        return None
    text = files.read_untrusted(call.project, layout.HANDOFF).lower()
    if session.wrote_handoff and all(section.lower() in text for section in HANDOFF_SECTIONS):
        return None
    state = call.lab.state
    jobs = ", ".join(job["kind"] for job in call.lab.memory["jobs"]) or "none"
    return (
        f"Before you end, rewrite {layout.HANDOFF} so that it is true now. The next session knows "
        f"nothing else of this one. The phase is {state['phase']}, the status {state['status']}, "
        f"and the jobs waiting: {jobs}. Say what failed or is unfinished too. "
        f"Use these headings: {'; '.join(f'## {section}' for section in HANDOFF_SECTIONS)}."
    )


_HOOKS = {"session-start": _session_start, "pre-tool-use": _pre_tool_use, "stop": _stop}


def hook(call: Call) -> int:
    if call.root is None or not (call.root / layout.STATE).exists():
        return 0
    try:
        payload = strict_json.parse_object(call.file("-")[0] or "{}", "the hook's input")
    except LabError:
        payload = {}  # the audit covers whatever a hook could not read
    if objection := _HOOKS[call.args.event](call, payload):
        call.err(f"{objection}\n")
        return BLOCK
    return 0


PARSERS = {"hook": _parser}
