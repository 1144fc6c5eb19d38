import pytest

from nightlab.contract.phases import PHASES, TRANSITIONS
from support.study import SCORE_SCRIPT, experiment, protocol


@pytest.mark.slow
def test_only_the_listed_transitions_are_legal(study):
    for phase in PHASES:
        study.walk_to(phase)
        for target in set(PHASES) - set(TRANSITIONS[phase]):
            assert "Illegal transition" in study.refused("state", "set", f"phase={target}")


def test_a_move_writes_its_exit_and_its_entry_as_one_command(study):
    left, entered = study.walk_to("build").events()[-2:]
    assert (left["type"], left["phase"], left["more"]) == ("phase.exit", "init", True)
    assert (entered["type"], entered["phase"]) == ("phase.enter", "build")
    assert left["data"] == entered["data"] == {"from": "init", "to": "build"}


@pytest.mark.parametrize(
    ("phase", "remedy"),
    [
        ("init", "lab plan set"),
        ("build", "lab run smoke"),
        ("execute", "lab run sealed"),
        ("analyze", "lab analyze"),
    ],
)
def test_an_exit_check_names_the_command_that_passes_it(study, phase, remedy):
    study.walk_to(phase)
    assert remedy in study.lab("state", "set", f"phase={TRANSITIONS[phase][0]}", code=1).err
    assert study.state["phase"] == phase


def test_a_smoke_trial_speaks_only_for_the_code_that_it_ran(study):
    study.walk_to("build").lab("run", "smoke")
    study.write("code/score.sh", SCORE_SCRIPT + "# edited\n")
    assert "No metric yet" in study.lab("state", "set", "phase=pilot", code=1).err


def test_a_failed_smoke_trial_is_named_with_its_log(study):
    study.write("code/score.sh", "echo no such model >&2; exit 7\n")
    study.walk_to("build").lab("run", "smoke", code=1)
    said = study.lab("state", "set", "phase=pilot", code=1).err
    log = f"runs/r001/trials/{study.last('trial.done')['trial']}/console.log"
    assert "exit code 7" in said
    assert log in said
    assert study.read(log) == "no such model\n"


def test_a_move_never_waits_on_a_job(study):
    study.walk_to("build").lab("run", "smoke", role="phase")
    assert "A job is waiting" in study.refused("state", "set", "phase=pilot", role="phase")
    assert not study.events("trial.launch")


def test_asking_twice_for_the_same_job_is_harmless(study):
    study.walk_to("build")
    for _ in range(2):
        study.lab("run", "smoke", role="phase")
    assert len(study.events("job.requested")) == 1


def test_an_open_trial_holds_the_phase(study):
    study.walk_to("build").lab("run", "smoke")
    folder = study.lab("trial", "new", "exp01", "--seed", 1).out.strip()
    assert folder.split("/")[-1] in study.refused("state", "set", "phase=pilot")


@pytest.mark.slow
class TestLeavingPilot:
    def piloted(self, study, script=SCORE_SCRIPT, **keys):
        study.write("code/score.sh", script)
        study.write("PROTOCOL.md", protocol([experiment(**{"units": None, **keys})]))
        study.walk_to("pilot").lab("run", "pilot", "--units", 4)
        return study

    def test_with_no_stated_units_it_needs_a_pilot(self, study):
        study.write("PROTOCOL.md", protocol([experiment(units=None)]))
        assert "lab run pilot exp01" in study.walk_to("pilot").refused(
            "state", "set", "phase=execute"
        )

    def test_the_seal_prints_the_power_that_it_reached(self, study):
        said = self.piloted(study).lab("state", "set", "phase=execute")
        assert "12 units a stage" in said.err
        assert "% power" in said.err

    def test_arms_must_differ(self, study):
        self.piloted(study, SCORE_SCRIPT.replace('"$1"', "0.5"))
        assert "the arms do not differ" in study.refused("state", "set", "phase=execute")

    def test_seeds_must_matter(self, study):
        self.piloted(study, 'echo "score: $1"\n')
        assert "$LAB_SEED" in study.refused("state", "set", "phase=execute")

    def test_a_declared_range_excuses_a_metric_with_no_spread(self, study):
        self.piloted(study, 'echo "score: $1"\n', range=[0, 1]).lab("state", "set", "phase=execute")
        assert study.last("run.sealed")["slot"] == 1

    def test_a_worst_that_beats_a_score_is_refused(self, study):
        self.piloted(study, worst=0.7)
        assert "a failure could help" in study.refused("state", "set", "phase=execute")


def test_the_third_lap_between_pilot_and_build_opens_a_gate(study):
    for _ in range(2):
        study.walk_to("pilot").lab("state", "set", "phase=build", role="phase")
    study.walk_to("pilot").lab("state", "set", "phase=build", role="phase", code=1)
    assert (study.state["phase"], study.state["awaiting"]["type"]) == ("pilot", "stalled")
    study.lab("gate", "resolve", "--approve")
    study.lab("state", "set", "phase=build", role="phase")


@pytest.mark.parametrize("phase", ["init", "build", "pilot", "execute"])
def test_abandoning_walks_the_legal_edges_and_records_inconclusive(study, phase):
    study.walk_to(phase).lab("run", "abandon", "--reason", "no GPU", role="phase")
    assert [event["data"]["to"] for event in study.events("phase.enter")] == list(PHASES[1:6])
    assert study.last("run.done")["verdicts"] == {"H1": "INCONCLUSIVE"}
    assert study.last("run.done")["findings"] == {"H1": "UNCERTAIN"}
    assert study.last("run.abandoned") == {"reason": "no GPU"}
    study.lab("verify")


@pytest.mark.slow
@pytest.mark.parametrize(("abandoned_in", "slot"), [("pilot", 1), ("execute", 2)])
def test_abandoning_is_free_before_the_seal_and_not_refunded_after(study, abandoned_in, slot):
    study.walk_to(abandoned_in).lab("run", "abandon", "--reason", "a bug")
    study.lab("decide", "rerun", "--reason", "It is fixed.")
    study.walk_to("execute")
    assert study.last("run.sealed")["slot"] == slot
    assert study.last("run.sealed")["level"] == pytest.approx(0.05 / (slot * (slot + 1)))


def test_abandoning_cannot_hide_a_finished_no_go(study):
    study.write("PROTOCOL.md", protocol([experiment(treatment=0.5)]))
    study.walk_to("execute").lab("run", "sealed")
    study.lab("run", "abandon", "--reason", "I did not like it", role="phase")
    assert study.last("run.done")["verdicts"] == {"H1": "NO-GO"}


@pytest.mark.slow
def test_concluding_needs_the_report_and_is_final(study):
    assert "belongs in conclude" in study.walk_to("decide").refused(
        "state", "set", "status=concluded"
    )
    assert "lab report" in study.walk_to("conclude").refused("state", "set", "status=concluded")
    study.lab("report")
    study.lab("state", "set", "status=concluded")
    assert study.last("project.concluded")["runs"] == 1
    for setting in ("status=running", "status=concluded", "phase=init"):
        assert "final" in study.refused("state", "set", setting)


@pytest.mark.parametrize("setting", ["run=2", "status=awaiting_gate", "phase=piolt", "phase"])
def test_nothing_else_can_be_set(started, setting):
    assert started.refused("state", "set", setting).startswith("lab: ")


@pytest.mark.slow
class TestTheLabsTurn:
    def test_a_failed_exit_check_is_told_to_a_fresh_session(self, study):
        told = 'cat >drafts/told; grep -q "exit check failed" drafts/told'
        study.agent(init=f"if {told}; then lab plan set; fi")
        study.lab("loop", "--max-iterations", 2)
        assert "has no plan" in study.read("drafts/told")
        assert study.state["phase"] == "build"

    def test_it_smokes_code_that_a_session_left_untried(self, study):
        study.agent(build="true")
        study.lab("loop", "--max-iterations", 2)
        assert study.events("job.requested")[0]["by"] == "lab"
        assert study.state["phase"] == "pilot"

    def test_review_gives_a_session_a_look_before_the_seal(self, study):
        study.agent(pilot="lab run pilot --units 3 --review")
        study.lab("loop", "--max-iterations", 3)
        assert study.last("job.done")["kind"] == "pilot"
        assert not study.events("run.sealed")

    def test_a_session_cannot_work_the_next_phase_too(self, study):
        study.agent(
            init="lab plan set; lab state set phase=build; lab run smoke 2>drafts/said || true"
        )
        study.lab("loop", "--max-iterations", 1)
        assert "The init phase is over" in study.read("drafts/said")

    def test_the_builtin_agent_asks_when_it_cannot_fix_the_code(self, study):
        study.write("code/score.sh", "exit 3\n")
        study.lab("loop")
        assert study.state["awaiting"]["type"] == "blocked"
        assert "exit code 3" in study.state["awaiting"]["question"]
        study.write("code/score.sh", SCORE_SCRIPT)
        study.lab("gate", "resolve", "--approve")
        study.lab("loop")
        assert study.last("run.done")["findings"] == {"H1": "SUPPORTED"}

    def test_a_no_to_the_builtin_agent_ends_the_run(self, study):
        study.write("PROTOCOL.md", protocol([]))
        study.lab("loop")
        assert study.state["awaiting"]["type"] == "question"
        study.lab("gate", "resolve", "--reject")
        study.lab("loop")
        assert study.state["status"] == "concluded"
        assert study.last("run.done")["verdicts"] == {"H1": "INCONCLUSIVE"}


def test_abandoning_closes_what_was_opened_by_hand(study):
    study.walk_to("build").lab("trial", "new", "exp01", "--seed", 1, role="phase")
    study.lab("run", "abandon", "--reason", "Out of money.")
    assert study.last("kill")["reason"] == "the run was abandoned"


@pytest.mark.slow
def test_a_no_after_failed_trials_ends_the_run_whoever_the_agent_is(study):
    study.write("code/score.sh", "case $LAB_OUT in */sealed/*) exit 3;; esac\n" + SCORE_SCRIPT)
    study.agent(execute="lab run sealed")
    study.lab("loop")
    trials = len(study.events("trial.done"))
    study.lab("gate", "resolve", "--reject")
    study.lab("loop", "--max-iterations", 1)
    assert len(study.events("trial.done")) == trials
    assert study.last("run.done")["verdicts"] == {"H1": "INCONCLUSIVE"}


def test_a_pilot_has_a_limit(study):
    assert "at most" in study.walk_to("pilot").refused("run", "pilot", "--units", 10**9)


def test_a_sessions_watch_gets_no_more_time_than_a_session(study):
    study.agent(
        init="lab watch start --op serve --budget-min 999 -- sleep 60000 2>drafts/said || true"
    )
    study.lab("loop", "--max-iterations", 1)
    assert "session_timeout_sec" in study.read("drafts/said")
