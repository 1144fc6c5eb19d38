import pytest

from nightlab.contract.phases import GATE_TYPES


def ask(study, gate_type="question", question="Which model?"):
    study.lab("gate", "request", "--type", gate_type, "--question", question, role="phase")


@pytest.mark.parametrize("gate_type", [*GATE_TYPES, "my_own_type"])
@pytest.mark.parametrize(
    ("flag", "decision"), [("--approve", "approved"), ("--reject", "rejected")]
)
def test_approve_and_reject_differ_only_in_the_event(started, gate_type, flag, decision):
    ask(started, gate_type)
    assert started.state["status"] == "awaiting_gate"
    assert started.state["awaiting"].keys() == {"type", "question", "since"}
    started.lab("gate", "resolve", flag, "--note", "The small one.")
    state = started.state
    assert (state["status"], state["awaiting"], state["phase"]) == ("running", None, "init")
    expected = {"gate_type": gate_type, "question": "Which model?", "decision": decision}
    assert started.last("gate.resolved").items() >= {**expected, "note": "The small one."}.items()


def test_one_gate_is_open_at_a_time_and_holds_the_phase(started):
    started.lab("plan", "set")
    ask(started)
    assert "gate is open" in started.refused(
        "gate", "request", "--type", "blocked", "--question", "?"
    )
    assert "gate is open" in started.refused("state", "set", "phase=build")


def test_an_answer_is_used_once(started):
    ask(started)
    started.lab("gate", "resolve", "--approve")
    assert "No gate is open" in started.refused("gate", "resolve", "--approve")


def test_a_phase_cannot_answer(started):
    ask(started)
    assert "not open to the phase role" in started.refused(
        "gate", "resolve", "--approve", role="phase"
    )


@pytest.mark.parametrize(("role", "by", "via"), [("", "owner", "terminal"), ("orchestrator",) * 3])
def test_the_answer_says_who_gave_it_and_how(started, role, by, via):
    ask(started)
    started.lab("gate", "resolve", "--approve", role=role)
    assert (started.events()[-1]["by"], started.last("gate.resolved")["via"]) == (by, via)


@pytest.mark.parametrize("letter", ["a", "é", "語", "🧪", '"'])
def test_the_longest_question_can_still_take_the_longest_note(started, letter):
    ask(started, question=letter * 5000)
    note = letter * (1000 // len(letter.encode()) // (2 if letter == '"' else 1))
    started.lab("gate", "resolve", "--approve", "--note", note)
    assert started.last("gate.resolved")["note"] == note


def test_a_note_that_does_not_fit_is_refused_whole(started):
    ask(started)
    assert "NOTES.md" in started.refused("gate", "resolve", "--approve", "--note", "x" * 2000)


def test_the_loop_stops_at_a_gate_with_exit_0_and_says_how_to_answer(study):
    study.agent(init="lab gate request --type question --question 'Which model?'")
    said = study.lab("loop")
    assert "Which model?" in said.out
    assert "gate resolve" in said.out
    assert len(study.events("session.start")) == 1


def test_the_next_session_is_told_the_answer(study):
    study.agent(init="cat >drafts/told")
    study.lab("init")
    ask(study)
    study.lab("gate", "resolve", "--reject", "--note", "Use the small one.")
    study.lab("loop", "--max-iterations", 1)
    assert "rejected" in study.read("drafts/told")
    assert "Use the small one." in study.read("drafts/told")
