import pytest

from support.study import experiment, protocol

pytestmark = pytest.mark.slow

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


def test_an_approval_covers_the_ignored_files_that_trials_see(study):
    study.write("code/.gitignore", "local.sh\n")
    study.agent(build="echo one >code/local.sh", pilot="echo two >code/local.sh")
    study.lab("loop", "--max-iterations", 2)
    study.lab("approve")
    study.lab("loop", "--max-iterations", 3)
    assert study.last("run.done")["findings"] == {"H1": "UNCERTAIN"}


def test_timing_an_agents_code_is_self_reported_too(study):
    gate = {"direction": "<=", "value": 5}
    timed = experiment(metric="wall_seconds", gate=gate, arms={"only": "sh code/score.sh 1"})
    study.write("PROTOCOL.md", protocol([timed]))
    study.agent(build="echo true >code/score.sh")
    study.lab("loop", "--max-iterations", 5)
    assert "doing nothing is the fastest" in study.results()["H1"]["reason"]


def test_a_run_that_tested_nothing_replaces_no_finding(study):
    study.agent(build=EDIT, decide="lab decide rerun --reason Again.")
    study.lab("loop", "--max-iterations", 6)
    study.lab("run", "abandon", "--reason", "Never mind.")
    assert "SUPPORTED" in study.lab("approve", "--run", 1).out
    assert [each["finding"] for each in study.lab("status", "--json").json["findings"]] == [
        "SUPPORTED"
    ]


def test_it_is_not_taken_for_the_answer_to_a_gate(study):
    study.walk_to("build").lab("gate", "request", "--type", "blocked", "--question", "Go on?")
    assert "gate resolve --approve" in study.refused("approve")
