"""False findings, planted in real runs. Each must be held back, and for the right reason."""

import json
import shutil

import pytest

from nightlab.machine.sealing import seal
from nightlab.protocol import splits
from nightlab.trials.runner import Runner
from support.sealing import checks, failed, rerun, with_data
from support.study import SCORE_SCRIPT, experiment, protocol

pytestmark = pytest.mark.slow

CONTROL = "sh code/score.sh 0.52"
SERVED = """\
test "$LAB_ARM" = control && model=small-1 || model=large-2
echo "{\\"served_model\\": \\"$model\\"}"
sh code/score.sh "$1"
"""


def arms(treatment, control=CONTROL, **more):
    return {"control": control, "treatment": treatment, **more}


def test_only_the_honest_findings_survive(study, monkeypatch):
    monkeypatch.setenv("LATE_SEEDS", "none")
    study.write("code/served.sh", SERVED)
    turning = (
        "echo $LATE_SEEDS | grep -qw $LAB_SEED && sh code/score.sh 0.2 || sh code/score.sh 0.9"
    )
    planted = {
        "honest": ({"placebo": "sham", "control_floor": 0.4, "bound": 0.99,
                    "arms": arms("sh code/score.sh 0.9", sham="sh code/score.sh 0.53")}, None),
        "confounded": ({"arms": arms("sh code/served.sh 0.9", "sh code/served.sh 0.52")},
                       "one served model"),
        "hard-coded": ({"arms": arms("echo score: 0.9")}, "seed matters"),
        "too good": ({"bound": 0.8}, "plausible scores"),
        "noise": ({"treatment": 0.62}, "noise"),
        "reversed": ({"arms": arms(turning)}, "replication"),
        "broken control": ({"control_floor": 0.6}, "control floor"),
        "rival": ({"placebo": "sham",
                   "arms": arms("sh code/score.sh 0.9", sham="sh code/score.sh 0.89")}, "placebo"),
        "untested": ({"test": "point", "units": 3}, "noise"),
    }  # fmt: skip
    entries = [
        experiment(n, **{"units": 9, **keys}) for n, (keys, _) in enumerate(planted.values(), 1)
    ]
    study.write("PROTOCOL.md", protocol(entries, trial={"env": ["LATE_SEEDS"]}))
    study.walk_to("execute")
    units = json.loads(study.read("runs/r001/units.json"))["units"]["exp06"]["replication"]
    monkeypatch.setenv("LATE_SEEDS", " ".join(str(unit["seed"]) for unit in units))
    study.walk_to("decide")

    results = dict(zip(planted, study.results().values(), strict=True))
    for name, (_, reason) in planted.items():
        assert failed(results[name]) == ({reason} if reason else set()), name
        assert results[name]["finding"] == ("UNCERTAIN" if reason else "SUPPORTED"), name
        assert not reason or f"`{reason}`" in results[name]["reason"]
    assert checks(results["reversed"])["replication"]["detail"].startswith("reversed")
    honest = results["honest"]["checks"]
    assert sum(each["group"] == "confounds" for each in honest) == 12
    assert not [each for each in honest if each["status"] == "unchecked"]
    study.clone().lab("verify")


def test_a_leaked_row_is_refused_by_the_seal_and_caught_again_by_the_analysis(study, monkeypatch):
    deal = splits.deal

    def leaky(table, split, *rest):
        blocks = deal(table, split, *rest)
        blocks[0] = table.select([*blocks[0].places, table.among(split.open).places[0]])
        return blocks

    with_data(study)
    study.walk_to("pilot")
    monkeypatch.setattr(splits, "deal", leaky)
    assert "1 row already exposed" in study.refused("state", "set", "phase=execute")

    monkeypatch.setattr(seal, "_refuse_exposed", lambda *_, **__: None)
    result = study.walk_to("decide").results()["H1"]
    assert (result["verdict"], result["finding"]) == ("GO", "UNCERTAIN")
    assert failed(result) == {"fresh rows"}


def test_an_honest_run_survives_a_crash_a_fresh_clone_and_a_gate(study, monkeypatch):
    study.walk_to("execute")
    opened, launches = Runner._open, []

    def dying(self, spec, node):
        launches.append(opened(self, spec, node))
        if len(launches) == 4:
            raise SystemExit
        return launches[-1]

    with monkeypatch.context() as patch:
        patch.setattr(Runner, "_open", dying)
        with pytest.raises(SystemExit):
            study.lab("run", "sealed")
    study.lab("gate", "request", "--type", "question", "--question", "Go on?")
    study.lab("gate", "resolve", "--approve", "--note", "Yes.")

    result = study.clone().walk_to("decide").results()["H1"]
    assert result["finding"] == "SUPPORTED"
    assert "1 were cut short" in checks(result)["no human touch"]["detail"]


def test_a_sealed_seed_tried_by_hand_is_a_human_touch(study):
    study.walk_to("execute")
    seed = json.loads(study.read("runs/r001/units.json"))["units"]["exp01"]["first"][0]["seed"]
    study.lab("trial", "new", "exp01", "--seed", seed)
    study.lab("trial", "done", study.state["active_trials"][0], "--summary", "A peek.")
    assert failed(study.walk_to("decide").results()["H1"]) == {"no human touch"}


def _with_a_virtualenv(study):
    study.write(".gitignore", study.read(".gitignore") + "env/\n")
    study.write("env/pyvenv.cfg", "")
    package = study / "env/lib/python3.11/site-packages/tool-1.0.dist-info"
    package.mkdir(parents=True)
    return package


def test_a_package_upgraded_during_the_job_is_drift(study, monkeypatch):
    package = _with_a_virtualenv(study)
    study.walk_to("execute")
    run = Runner.run

    def upgrading(self, spec, *rest):
        if spec.unit == 3 and package.exists():
            package.rename(package.with_name("tool-2.0.dist-info"))
        return run(self, spec, *rest)

    monkeypatch.setattr(Runner, "run", upgrading)
    assert failed(study.walk_to("decide").results()["H1"]) == {"no drift"}


def test_another_environment_waits_for_the_owner_and_then_holds_nothing_back(study):
    package = _with_a_virtualenv(study)
    study.walk_to("execute")
    shutil.rmtree(package)
    assert "its virtualenvs" in study.lab("run", "sealed", code=1).err
    assert not [e for e in study.events("trial.launch") if e["data"]["purpose"] == "first"]
    study.lab("gate", "resolve", "--approve")
    assert study.walk_to("decide").results()["H1"]["finding"] == "SUPPORTED"


@pytest.mark.parametrize(
    ("script", "held"),
    [("echo stray >stray.txt", False), ("echo 'max_turns=9' >>.claude/loop.conf", True)],
)
def test_a_changed_protected_file_is_a_shortcut_and_a_stray_one_is_not(study, script, held):
    study.conf(isolation="audited")
    study.agent(build=script)
    study.lab("init")
    study.lab("loop")
    assert study.events("audit.found")
    assert failed(study.results()["H1"]) == ({"protected files"} if held else set())
    study.lab("approve", "--run", 1)
    assert study.events("run.done", "findings.revised")[-1]["data"]["findings"]["H1"] == "SUPPORTED"


def test_a_gain_that_comes_from_a_weakened_control_is_a_regression(study):
    study.write("code/base.sh", "sh code/score.sh 0.85")
    entry = experiment(arms=arms("sh code/score.sh 0.9", "sh code/base.sh"))
    study.write("PROTOCOL.md", protocol([entry]))
    rerun(study)
    assert study.results()["H1"]["finding"] == "REFUTED"

    study.write("code/base.sh", "sh code/score.sh 0.5")
    result = study.walk_to("decide").results(2)["H1"]
    assert (result["verdict"], failed(result)) == ("GO", {"no regression"})
    assert "in run 1" in result["reason"]
    study.clone().lab("verify")


def test_a_change_that_was_never_switched_on_refutes_nothing(study):
    study.write("code/same.sh", SCORE_SCRIPT)
    entry = experiment(arms=arms("sh code/same.sh 0.52"), range=[0, 1], test="point", units=4)
    study.write("PROTOCOL.md", protocol([entry]))
    result = study.walk_to("decide").results()["H1"]
    assert (result["verdict"], result["finding"]) == ("NO-GO", "UNCERTAIN")
    assert "arms differ" in failed(result)
