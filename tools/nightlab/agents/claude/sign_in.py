"""How Claude Code will sign in, and so who pays."""

from collections.abc import Mapping
from pathlib import Path

from nightlab.agents.base import Request, SignIn
from nightlab.agents.program import event, probe
from nightlab.contract import layout
from nightlab.contract.errors import LabError

API_KEY = "ANTHROPIC_API_KEY"
SUBSCRIPTION_TOKEN = "CLAUDE_CODE_OAUTH_TOKEN"
# The first that is set wins, as it does in Claude Code.
METHODS = {
    "CLAUDE_CODE_USE_BEDROCK": "Amazon Bedrock, billed to that cloud account",
    "CLAUDE_CODE_USE_VERTEX": "Google Vertex AI, billed to that cloud account",
    "CLAUDE_CODE_USE_FOUNDRY": "Microsoft Foundry, billed to that cloud account",
    "ANTHROPIC_AUTH_TOKEN": "a gateway's token, billed by that gateway",
    API_KEY: "an API key, billed per token",
    SUBSCRIPTION_TOKEN: "a subscription token, within the plan's usage limits",
}
# Files that a cloud sign-in or a company's proxy needs, which isolation would hide.
FILE_VARIABLES = (
    "AWS_CONFIG_FILE",
    "AWS_SHARED_CREDENTIALS_FILE",
    "GOOGLE_APPLICATION_CREDENTIALS",
    "NODE_EXTRA_CA_CERTS",
)
REMEDY = (
    f"Run `claude setup-token` and put {SUBSCRIPTION_TOKEN}=<the token> in {layout.DOTENV}, "
    f"or put {API_KEY}=<your key> there."
)


def variable(env: Mapping[str, str]) -> str | None:
    """The variable that signs Claude Code in, if any does."""
    off = ("", "0", "false")
    return next((name for name in METHODS if env.get(name, "").lower() not in off), None)


def files(env: Mapping[str, str]) -> list[Path]:
    named = (Path(env[name]) for name in FILE_VARIABLES if name in env)
    return [path for path in named if path.is_absolute() and path.is_file()]


def describe(claude: Path, request: Request) -> SignIn:
    name = variable(request.env)
    if name is None:
        return SignIn(_interactive(claude, request))
    method = f"{METHODS[name]} ({name})"
    if name == API_KEY and _has_subscription(claude, request):
        return SignIn(method, "the key overrides your subscription. Unset it to use the plan")
    return SignIn(method)


def is_subscription(claude: Path, request: Request) -> bool:
    name = variable(request.env)
    if name is None and not request.isolated:
        return _has_subscription(claude, request)
    return name == SUBSCRIPTION_TOKEN


def _interactive(claude: Path, request: Request) -> str:
    if request.isolated:
        cause = "Claude Code has no key or token, and isolation hides an interactive sign-in."
        raise LabError(f"{cause} {REMEDY}")
    match _stored_sign_in(claude, request.env):
        case {"loggedIn": True, "authMethod": "claude.ai"}:
            return "your interactive sign-in, within the plan's usage limits"
        case {"loggedIn": True}:
            return "your interactive sign-in, billed per token"
    raise LabError(f"Claude Code is not signed in. {REMEDY}")


def _has_subscription(claude: Path, request: Request) -> bool:
    if request.env.get(SUBSCRIPTION_TOKEN):
        return True
    match _stored_sign_in(claude, request.env):
        case {"authMethod": "claude.ai"}:
            return True
    return False


def _stored_sign_in(claude: Path, env: Mapping[str, str]) -> object:
    keyless = {name: value for name, value in env.items() if name not in METHODS}
    return event(probe([str(claude), "auth", "status", "--json"], keyless).stdout)
