"""Any program as the agent. It reports nothing but its exit code."""

from dataclasses import dataclass, field

from nightlab.agents.base import Invocation, Outcome, Request, SignIn
from nightlab.agents.program import briefed_prompt, ending
from nightlab.agents.shell import link_into, named_paths
from nightlab.contract import layout
from nightlab.contract.errors import LabError

CANNOT_RUN, NOT_FOUND = 126, 127


@dataclass
class CommandConversation:
    invocation: Invocation
    served: list[str] = field(default_factory=list)

    def read(self, line: str) -> str | None:
        return None

    def finish(self, exit_code: int | None) -> Outcome:
        if exit_code == 0:
            return Outcome("ok")
        if exit_code in (CANNOT_RUN, NOT_FOUND):
            remedy = f"Fix `agent_command=` in {layout.CONF}."
            return Outcome("unusable", f"The shell could not run the agent's program. {remedy}")
        return Outcome("failed", ending("The agent's command", exit_code))


class CommandAgent:
    name = "command"

    def check(self, request: Request) -> SignIn:
        _command(request)
        return SignIn("the owner's own program; its models and its cost are unknown")

    def start(self, request: Request) -> CommandConversation:
        command = _command(request)
        named = named_paths(command, request.project)
        # What the project shows, hides and lets a session write is the sandbox's decision.
        outside = [path for path in named if not path.is_relative_to(request.project)]
        if request.isolated:
            link_into(request.home, outside)
        argv = ["sh", "-c", command]
        return CommandConversation(Invocation(argv, briefed_prompt(request), reads=outside))


def _command(request: Request) -> str:
    if not request.command or request.command.isspace():
        message = "`agent=command` needs a program. Add a line such as `agent_command=./my-agent`."
        raise LabError(message, layout.CONF)
    return request.command


AGENT = CommandAgent()
