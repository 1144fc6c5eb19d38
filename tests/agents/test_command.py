import pytest

from nightlab.agents import registry
from nightlab.agents.base import Outcome
from nightlab.contract.errors import LabError
from nightlab.protocol.conf import AGENTS
from support.conversations import converse


def test_the_program_gets_the_briefing_and_the_prompt_and_reports_nothing(make_request, project):
    request = make_request(command="""cat > heard; echo '{"total_cost_usd": 3}'""")
    assert converse("command", request) == ([], Outcome("ok"))
    assert (project / "heard").read_text() == "The briefing.\n\nThe prompt."


@pytest.mark.parametrize(
    ("command", "status", "detail"),
    [("exit 3", "failed", "code 3"), ("no-such-agent", "unusable", "agent_command=")],
)
def test_the_exit_code_decides(make_request, command, status, detail):
    _, outcome = converse("command", make_request(command=f"cat >/dev/null; {command}"))
    assert outcome.status == status
    assert detail in outcome.detail


def test_a_program_that_the_lab_ended_has_failed(make_request):
    conversation = registry.get("command").start(make_request(command="true"))
    assert conversation.finish(None).status == "failed"


def test_only_named_files_outside_the_project_are_asked_for(make_request, project, tmp_path):
    for path in (tmp_path / "agent.py", project / ".env"):
        path.touch()
    request = make_request(command="python ../agent.py --keys=.env")
    assert registry.get("command").start(request).invocation.reads == [tmp_path / "agent.py"]


@pytest.mark.parametrize("command", [None, "", "  "])
def test_no_command_is_refused_with_the_line_to_add(make_request, command):
    with pytest.raises(LabError, match="agent_command="):
        registry.get("command").check(make_request(command=command))


@pytest.mark.parametrize("name", AGENTS)
def test_every_name_gives_its_agent(name):
    assert registry.get(name).name == name
