import pytest

from support.study import experiment, protocol


def test_the_builtin_agent_takes_a_protocol_to_its_report(study):
    study.write("PROTOCOL.md", protocol([experiment(1), experiment(2, treatment=0.5)]))
    said = study.lab("loop")
    assert study.state["status"] == "concluded"
    assert study.last("run.done")["verdicts"] == {"H1": "GO", "H2": "NO-GO"}
    assert study.last("run.done")["findings"] == {"H1": "SUPPORTED", "H2": "REFUTED"}
    assert str(study / "REPORT.md") in said.out
    assert study.git("status", "--porcelain") == ""
    clone = study.clone()
    assert "H1 GO (SUPPORTED), H2 NO-GO (REFUTED)" in clone.lab("verify").out
    assert clone.lab("validate").out == "ok\n"


@pytest.mark.slow
def test_the_owner_can_walk_the_phases_with_no_session(study):
    study.walk_to("conclude")
    study.lab("report")
    study.lab("state", "set", "status=concluded")
    assert study.last("project.concluded")["findings"] == {"H1": "SUPPORTED"}
    assert not study.events("session.start")
