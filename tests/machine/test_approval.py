import pytest

from support.study import protocol

EDIT = "echo '# tuned' >>code/score.sh"


def test_a_metric_that_an_agent_could_print_waits_for_the_owners_approval(study):
    study.agent(build=EDIT)
    study.lab("loop")
    assert study.last("run.done")["verdicts"] == {"H1": "GO"}
    assert study.last("run.done")["findings"] == {"H1": "UNCERTAIN"}
    assert "lab approve" in study.results()["H1"]["reason"]
    study.refused("approve", role="phase")

    assert "SUPPORTED" in study.lab("approve").out
    assert study.last("findings.revised")["findings"] == {"H1": "SUPPORTED"}
    assert study.results()["H1"]["finding"] == "UNCERTAIN", (
        "the first results are never overwritten"
    )
    assert "SUPPORTED" in study.read("REPORT.md")
    assert "H1 GO (SUPPORTED)" in study.clone().lab("verify").out


@pytest.mark.parametrize(("later", "finding"), [("true", "SUPPORTED"), (EDIT, "UNCERTAIN")])
def test_an_approval_beforehand_covers_one_tree(study, later, finding):
    study.agent(build=EDIT, pilot=later)
    study.lab("loop", "--max-iterations", 2)
    study.lab("approve")
    study.lab("loop", "--max-iterations", 3)
    assert study.last("run.done")["findings"] == {"H1": finding}


def test_the_protocol_can_waive_it(study):
    study.write("PROTOCOL.md", protocol(accept=["self-reported"]))
    study.agent(build=EDIT)
    study.lab("loop", "--max-iterations", 5)
    assert study.last("run.done")["findings"] == {"H1": "SUPPORTED"}
