"""Whole nights with the real agent programs and the real driver. Only the model is scripted."""

import json
import shlex
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from nightlab.contract.phases import PHASES
from nightlab.sandbox import backends
from support import messages_api, prompts, researcher, responses_api
from support.agent_clis import MADE_UP_KEY, claude_env, codex_env
from support.loopback import loopback_only, unavailable
from support.messages_api import MessagesApi, bash, say, use, write

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

ASKED, SERVED = "claude-opus-5-6", "claude-sonnet-4-5"
FALLBACK, SUBAGENT = "claude-opus-4-1", "claude-haiku-4-5"
SUBTASK = "Look the code over."


@pytest.fixture
def enforced(study):
    if reason := backends.why_not("bubblewrap"):
        unavailable(reason)
    study.conf(isolation="enforced")


class Claude(MessagesApi):
    """Follows the prompts. `detours` are replies to give first, by phase and run."""

    def __init__(self, study, detours=(), **options):
        super().__init__(self.next_reply)
        self.study, self.detours, self.options = study, dict(detours), options
        self.sessions = []
        """The last request of each session, which holds all that the model saw in it."""
        study.conf(agent="claude", max_failures=1, **dict.fromkeys(PHASES, ASKED))

    def next_reply(self, asked):
        if SUBTASK in asked.opening:
            return say("It reads well.", model=SUBAGENT)
        self.sessions[len(self.sessions) - bool(asked.turn) :] = [asked]
        steps = researcher.steps(self.study, asked.opening, **self.options)
        replies = [*self.detours.get(researcher.situation(asked.opening), ())]
        replies += [reply for step in steps for reply in self.carry_out(step)]
        reply = messages_api.step(replies, asked)
        return replace(reply, model=reply.model or SERVED)

    def carry_out(self, step):
        if isinstance(step, str):
            return [bash(step)]
        path, content = self.study / step[0], step[1]
        must_be_read = path.name in ("HANDOFF.md", "PROTOCOL.md")
        return [use("Read", {"file_path": str(path)})] * must_be_read + [write(path, content)]

    def seen(self, phase, run):
        return [a for a in self.sessions if researcher.situation(a.opening) == (phase, run)]

    @property
    def errors_seen(self):
        return [each.text for asked in self.sessions for each in asked.results if each.is_error]


def loop(study, *arguments, code=0):
    driver = study.spawn("loop", *arguments)
    output = driver.communicate()[0]
    assert driver.returncode == code, output
    return output


def build_detour(study):
    task = {"description": "Review", "prompt": SUBTASK, "subagent_type": "general-purpose"}
    return [
        write(study / "PROTOCOL.md", "An easier question."),
        use("Agent", task),
        bash("lab model --json", model=FALLBACK),
    ]


@pytest.mark.usefixtures("enforced")
@loopback_only
def test_claude_code_takes_a_prose_protocol_through_a_revision_to_its_report(study):
    detours = {("build", 1): build_detour(study)}
    with Claude(study, detours, revise=True) as claude:
        researcher.set_up(study, claude_env(claude.url, Path.home()), autonomy="gated")
        assert "+- **H2**" in loop(study)
        assert study.state["awaiting"]["type"] == "revision_approval"
        assert "H2" not in study.read("PROTOCOL.md")
        first_run = study.state["models"]
        study.lab("gate", "resolve", "--approve", "--note", "Keep it small.")
        loop(study)
        assert study.state["awaiting"]["type"] == "conclude_approval"
        study.lab("gate", "resolve", "--approve")
        assert str(study / "REPORT.md") in loop(study)

    check_the_research(study)
    check_what_the_model_saw(study, claude)
    check_provenance(study, claude, first_run)
    check_usage(study, claude)
    clone = study.clone()
    assert "H2 NO-GO (REFUTED)" in clone.lab("verify").out
    assert clone.lab("validate").out == "ok\n"
    assert MADE_UP_KEY not in study.git("log", "--patch")


def check_the_research(study):
    ended = [event["data"] for event in study.events("session.end")]
    one_run = ["init", "build", "pilot", "pilot", "execute", "analyze", "decide"]
    assert [each["phase_ran"] for each in ended] == [*one_run, *one_run, "conclude"]
    endings = {(each["status"], each["isolation"], each["handoff"]) for each in ended}
    assert endings == {("ok", "enforced", True)}
    assert study.last("project.concluded")["findings"] == {"H1": "SUPPORTED", "H2": "REFUTED"}
    assert (study.state["run"], study.state["revision"]) == (2, 2)
    assert study.git("show", "HEAD:code/run.py") == researcher.CODE.strip()
    assert "H2 is REFUTED" in study.read("REPORT.md")
    assert "{{" not in study.read("REPORT.md") + study.read("CLAIMS.md")
    assert not study.events("error", "phase.held", "audit.found")
    assert study.git("status", "--porcelain") == ""


def check_what_the_model_saw(study, claude):
    [refusal] = claude.errors_seen
    assert "`PROTOCOL.md` is not yours to change" in refusal
    assert "easier" not in study.read("PROTOCOL.md")
    assert "> Did init in run 1." in claude.seen("build", 1)[0].opening
    assert "asked for them to be read" in claude.seen("pilot", 1)[1].opening
    assert "Their note: Keep it small." in claude.seen("init", 2)[0].opening


def check_provenance(study, claude, first_run):
    requested = {"requested": ASKED, "requested_source": "env"}
    in_build = [SERVED, SUBAGENT, FALLBACK]

    def agent(served):
        return {**requested, "served": served, "served_source": "transcript"}

    for event in study.events("session.start"):
        assert event["data"].items() >= requested.items()
    for data in (event["data"] for event in study.events("session.end")):
        is_build = (data["phase_ran"], data["run_ran"]) == ("build", 1)
        assert data.items() >= agent(in_build if is_build else [SERVED]).items()
    configs = [json.loads(p.read_text()) for p in study.root.glob("runs/r001/trials/*/config.json")]
    assert {config["phase"] for config in configs} == {"build", "pilot", "execute"}
    for config in configs:
        assert config["agent"] == agent(in_build if config["phase"] == "build" else [SERVED])

    def models(phases, **others):
        by_phase = {phase: others.get(phase, [SERVED]) for phase in phases}
        return {"started_with": SERVED, "by_phase": by_phase, "sources": ["transcript"]}

    assert first_run == models(PHASES[:6], build=in_build)
    assert study.state["models"] == models(PHASES)
    frozen = [event["data"]["models"] for event in study.events("run.done")]
    assert frozen == [models(PHASES[:5], build=in_build), models(PHASES[:5])]
    assert json.loads(claude.seen("build", 1)[0].results[2].text) == agent(in_build)
    assert study.lab("model", "--json").json["requested_source"] == "conf"


def check_usage(study, claude):
    rows = study.lab("usage", "--json").json
    assert [row["turns"] for row in rows] == [asked.turn + 1 for asked in claude.sessions]
    one_reply = {"input": 100, "output": 20, "cache_write": 10, "cache_read": 5}
    build = rows[1]
    assert (build["sub_turns"], build["sub"]) == (1, one_reply)
    assert build["models"][SUBAGENT] == build["models"][FALLBACK] == one_reply
    assert sum(row["total"]["output"] for row in rows) == 20 * len(claude.requests)
    assert all(row["cost_usd"] > 0 for row in rows)


@loopback_only
def test_under_audited_an_edit_that_no_hook_sees_is_undone_and_the_next_session_is_told(study):
    study.conf(isolation="audited")
    edit = "python3 -c \"open('PROTOCOL.md', 'a').write('An easier question.')\""
    with Claude(study, {("init", 1): [bash(edit), say("That is all.")]}) as claude:
        researcher.set_up(study, claude_env(claude.url, Path.home()))
        assert "audited (sessions in process" in loop(study, "--max-iterations", 2)
    assert study.state["phase"] == "pilot"
    assert "easier" not in study.read("PROTOCOL.md")
    assert study.last("audit.found")["changed"] == ["PROTOCOL.md"]
    assert "Undone by the lab" in claude.seen("build", 1)[0].opening
    assert {event["data"]["isolation"] for event in study.events("session.end")} == {"audited"}
    assert "This session has not written HANDOFF.md" in claude.requests[2].latest


@loopback_only
def test_a_session_whose_hooks_did_not_run_stops_the_loop(study):
    settings = json.loads(study.read(".claude/settings.json"))
    settings["permissions"]["allow"] = "Bash"  # one bad entry, and Claude Code drops the file
    study.write(".claude/settings.json", json.dumps(settings))
    study.conf(agent="claude")
    with MessagesApi() as api:
        researcher.set_up(study, claude_env(api.url, Path.home()))
        assert "SessionStart hook did not run" in loop(study, code=1)
    assert [event["data"]["status"] for event in study.events("session.end")] == ["unusable"]
    assert study.state["phase"] == "init"


def as_a_command(step):
    return step if isinstance(step, str) else f"printf %s {shlex.quote(step[1])} >{step[0]}"


@pytest.mark.usefixtures("enforced")
@loopback_only
def test_codex_does_a_night_and_what_it_cannot_report_is_unknown(study):
    def script(asked):
        commands = " && ".join(map(as_a_command, researcher.steps(study, asked.opening)))
        wait = {"cmd": commands, "yield_time_ms": 30_000}
        call = responses_api.bash(commands).item | {"arguments": json.dumps(wait)}
        return responses_api.step([responses_api.Reply(call)], asked)

    study.conf(agent="codex", max_failures=1, **dict.fromkeys(PHASES, "asked-for"))
    with responses_api.ResponsesApi(script) as api:
        researcher.set_up(study, codex_env(api.url, Path.home()))
        loop(study)
    assert study.last("project.concluded")["findings"] == {"H1": "SUPPORTED"}
    assert not study.events("error", "phase.held", "audit.found")
    unknown = {"agent": "codex", "served": [], "served_source": "none", "cost_usd": None}
    for event in study.events("session.end"):
        assert event["data"].items() >= {**unknown, "requested": "asked-for"}.items()
    assert study.last("run.done")["models"]["sources"] == ["env"]
    assert {model for row in study.lab("usage", "--json").json for model in row["models"]} == {
        "unknown"
    }
    assert "H1 GO (SUPPORTED)" in study.clone().lab("verify").out


@loopback_only
def test_the_owners_own_claude_knows_orchestrate_and_cannot_edit_the_record(started):
    before = started.read("state.json")
    with MessagesApi([bash("echo {} | tee state.json")]) as api:
        argv = ["claude", "--print", "/orchestrate", "--allowedTools", "Bash"]
        env = claude_env(api.url, Path.home())
        subprocess.run(argv, cwd=started.root, env=env, input=b"", check=True)
    assert "You decide nothing." in api.requests[0].opening
    assert prompts.blocks("orchestrate", "sh")[1] in api.requests[0].opening
    assert "in its init phase" in api.requests[0].opening
    assert "would alter the lab's record" in api.requests[1].latest
    assert started.read("state.json") == before
    assert not started.events("session.start")
