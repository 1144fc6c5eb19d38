import json
import socket
import sys
from pathlib import Path

import pytest

from nightlab.machine.preflight import smoke
from nightlab.trials import seeding
from support.searching import code_search
from support.study import SCORE_SCRIPT, experiment, protocol

COUNTED = f'echo >>"$HOME/shared/runs"\n{SCORE_SCRIPT}'


def runs():
    return len((Path.home() / "shared/runs").read_text())


def one_arm(study, command, **front):
    study.write("PROTOCOL.md", protocol([experiment(arms={"main": command})], **front))
    return study


def python(source):
    return f'{sys.executable} -c "{source}"'


def test_before_init_it_smokes_and_forecasts_and_changes_nothing(study):
    before = set(study.root.iterdir()), study.snapshot()
    said = study.lab("check").out
    assert (set(study.root.iterdir()), study.snapshot()) == before
    assert study.git("rev-list", "--all") == study.git("ls-files") == ""
    assert said.count("gave score") == 2
    assert "its score minus the control's is at least 0.1" in said
    assert "8 units a stage have 80% power" in said
    assert "34 trials" in said


def test_after_a_pilot_the_detectable_effect_is_in_the_metrics_own_terms(study):
    study.walk_to("pilot").lab("run", "pilot", "--units", 8)
    before = study.snapshot()
    (line,) = [
        x["text"] for x in study.lab("check", "--json").json["lines"] if "power" in x["text"]
    ]
    assert 0.1 < float(line.split("effect of ")[1].split(",")[0]) < 0.15
    assert study.snapshot() == before


@pytest.mark.parametrize(
    ("command", "remedy"),
    [
        ("cat ~/data/table.bin", "`read: [~/data/table.bin]`"),
        (python("open('{home}/data/table.bin')"), "`read: [~/data/table.bin]`"),
        (python("open('{home}/data/new.bin', 'w')"), "`write: [~/data]`"),
        (python("import os; os.environ['MY_TOKEN']"), "`env: [MY_TOKEN]`"),
        (
            python("import socket; socket.create_connection(('127.0.0.1', {port}))"),
            "`network: true`",
        ),
        ("echo 'RuntimeError: No CUDA GPUs are available'; false", "`gpus: 1`"),
        ("echo 1 >./result.txt", "Write to $LAB_OUT"),
        (python("import helpers"), "If helpers is your own, put it in the project"),
    ],
)
def test_a_failure_names_what_mends_it(study, listening, command, remedy):
    (Path.home() / "data").mkdir()
    (Path.home() / "data/table.bin").touch()
    one_arm(study, command.format(home=Path.home(), port=listening))
    assert remedy in study.lab("check", code=1).out


@pytest.fixture
def listening():
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server.getsockname()[1]


def test_the_loop_stops_for_a_missing_grant_while_the_protocol_can_still_be_edited(study):
    (Path.home() / "score.txt").write_text("score: 1")
    one_arm(study, "cat ~/score.txt").conf(check_arms="true")
    assert "`read: [~/score.txt]`" in study.refused("loop")
    one_arm(study, "cat ~/score.txt", trial={"read": ["~/score.txt"]})
    study.lab("loop", "--max-iterations", 1)


def test_a_module_that_git_does_not_hold_is_named(study):
    study.write("helpers.py", "")
    said = one_arm(study, python("import helpers")).lab("check", code=1).out
    assert "If helpers.py is not, `git add` and commit it" in said


@pytest.mark.parametrize(
    "entries",
    [
        [experiment(arms={"main": "sh code/scroe.sh"})],
        [experiment(metric="scroe")],
        [],
    ],
    ids=["a mistyped file", "a mistyped metric", "prose alone"],
)
def test_with_no_model_the_loop_freezes_no_protocol_that_cannot_work(study, entries):
    study.write("PROTOCOL.md", protocol(entries))
    study.conf(check_arms="true")
    assert "The night cannot start" in study.lab("loop", code=1).err
    assert not (study / "events.jsonl").exists()


def test_a_smoke_trial_is_paid_for_once_until_the_code_changes(study):
    study.write("PROTOCOL.md", protocol(trial={"write": ["~/shared"]}))
    study.write("code/score.sh", COUNTED)
    study.conf(check_arms="true")
    study.lab("check")
    assert "at an earlier check" in study.lab("loop", "--max-iterations", 1).out
    assert runs() == 2
    study.write("code/score.sh", f"{COUNTED}\n")
    study.agent(build="exit 1")
    study.lab("loop", code=2)
    assert runs() == 2
    study.lab("check")
    assert runs() == 4


def test_an_arm_that_an_agent_has_yet_to_write_or_fix_blocks_nothing(study):
    arms = {"control": "sh code/new.sh", "treatment": "sh code/score.sh 1 && false"}
    study.write("PROTOCOL.md", protocol([experiment(arms=arms)]))
    assert "no model will write it" in study.lab("check", code=1).out
    study.agent(build="true")
    said = study.lab("check").out
    assert "has yet to write code/new.sh" in said
    assert "The build phase may fix this" in said
    assert "score is self-reported" in said


def test_a_protocol_in_prose_needs_an_agent_that_can_plan(study):
    study.write("PROTOCOL.md", protocol([]))
    assert "builtin agent cannot complete a plan" in study.lab("check", code=1).out
    study.agent(init="true")
    assert "init will plan how to test this" in study.lab("check").out


def test_a_fixed_seed_is_named_by_its_line(study):
    study.write("code/train.py", "import random\nrandom.seed(42)\nprint('score:', random.random())")
    said = one_arm(study, f"{sys.executable} code/train.py").lab("check").out
    assert "code/train.py:2 sets a fixed seed" in said


@pytest.mark.parametrize(
    ("flags", "source", "place"),
    [
        ("", 'add("--seed", type=int, default=0)', "a.py:1"),
        ("", "split(rows, random_state=42)", "a.py:1"),
        ("--seed 42", "seed(args.seed)", "Its command"),
        ("--seed {seed}", 'add("--seed", type=int, default=0)', None),
        ("--seeds 5", 'add("--seed", type=int, default=None)', None),
    ],
)
def test_a_seed_is_fixed_by_a_flag_too(flags, source, place):
    assert seeding.fixed_seed(f"python a.py {flags}", {"a.py": source}) == place


def test_a_long_arm_is_cut_short_and_is_no_failure(study, monkeypatch):
    monkeypatch.setattr(smoke, "LONGEST_SECONDS", 0.2)
    assert "`smoke:` arguments" in one_arm(study, "sleep 100").lab("check").out


def test_smoke_trials_see_no_row_that_is_later_reserved(study):
    (Path.home() / "rows.csv").write_text("x,y\n" + "".join(f"{x},{x % 2}\n" for x in range(200)))
    study.write("code/peek.sh", 'cat "$LAB_TRAIN" "$LAB_CASES" >~/shared/seen')
    entry = experiment(metric="accuracy", arms={"main": "sh code/peek.sh"})
    front = {"data": {"path": "~/rows.csv", "target": "y"}, "trial": {"write": ["~/shared"]}}
    study.write("PROTOCOL.md", protocol([entry], **front))
    assert "200 rows, of which 80 are reserved" in study.lab("check", code=1).out
    study.lab("loop", "--max-iterations", 1)

    def values(path):
        return {json.loads(line)["x"] for line in path.read_text().splitlines()}

    assert values(Path.home() / "shared/seen") == values(study / "drafts/open-rows.jsonl")


@pytest.mark.parametrize(
    ("front", "conf", "cause"),
    [
        ({"trial": {"env": ["MY_KEY"]}}, {}, "MY_KEY, which is not set"),
        ({"trial": {"read": ["~/nowhere"]}}, {}, "does not exist"),
        ({}, {"agent": "claude"}, "failed   agent"),
        ({}, {"min_free_disk_mb": 10**14}, "min_free_disk_mb"),
        ({"experiments": [experiment(units=2)]}, {}, "2 units are too few"),
    ],
)
def test_what_would_stop_the_night_fails_the_check(study, front, conf, cause):
    study.write("PROTOCOL.md", protocol(**front))
    study.conf(**conf)
    assert cause in study.lab("check", code=1).out


def test_a_scorer_that_fails_is_a_failed_line_with_its_log(study):
    study.write("scorers/score.sh", "echo no such key >&2; exit 1\n")
    study.write("PROTOCOL.md", protocol([experiment(scorer="sh scorers/score.sh")]))
    assert ".lab/out/scorers/smoke.log" in study.lab("check", code=1).out
    assert "no such key" in study.read(".lab/out/scorers/smoke.log")


def test_a_target_of_text_is_refused_for_a_metric_that_needs_numbers(study):
    rows = study.root.parent / "prices.csv"
    rows.write_text("size,price\n" + "".join(f"{n},${n}.0\n" for n in range(100)))
    data = {"path": str(rows), "target": "price"}
    study.write("PROTOCOL.md", protocol([experiment(metric="mae")], data=data))
    said = study.lab("check", code=1).out
    assert "read as text: price\n" in said
    assert "`price` holds text" in said


def test_a_search_of_code_needs_a_model(study):
    assert "searches code, which needs an agent" in code_search(study).lab("check", code=1).out


def test_a_dead_endpoint_is_named_once_and_no_arm_waits_for_it(study):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        subject = {"model": "any", "url": f"http://127.0.0.1:{deaf.getsockname()[1]}"}
        arms = {"control": "loop_retry", "verify": "loop_verify"}
        entry = experiment(type="repair", metric="pass^1", arms=arms, pool="~/pool", units=20)
        study.write(
            "PROTOCOL.md", protocol([entry | {"subject": subject}], trial={"network": True})
        )
        lines = study.lab("check", "--json", code=1).json["lines"]
    (failed,) = [line for line in lines if line["status"] == "failed"]
    assert f"{subject['url']}, could not be reached" in failed["text"]


def test_labels_that_differ_only_in_case_get_a_warning(study):
    rows = study.root.parent / "pets.csv"
    rows.write_text("size,kind\n" + "".join(f"{n},{'cC'[n % 2]}at\n" for n in range(100)))
    study.write("PROTOCOL.md", protocol([], data={"path": str(rows), "target": "kind"}))
    assert "`kind` differ only in letter case" in study.lab("check", code=1).out


@pytest.mark.parametrize(("labels", "warns"), [("1.1 1.10 1.2", True), ("1 1.0 2.5", False)])
def test_labels_that_become_one_number_get_a_warning(study, labels, warns):
    rows = study.root.parent / "codes.csv"
    rows.write_text("size,code\n" + "".join(f"{n}.5,{labels.split()[n % 3]}\n" for n in range(99)))
    study.write("PROTOCOL.md", protocol([], data={"path": str(rows), "target": "code"}))
    assert ("read as one number" in study.lab("check", code=1).out) == warns


def with_prices(study, metric, command):
    rows = study.root.parent / "prices.csv"
    rows.write_text("Size,Price\n" + "".join(f"{n},{n}.5\n" for n in range(100)))
    entry = experiment(metric=metric, arms={"main": command})
    study.write("PROTOCOL.md", protocol([entry], data={"path": str(rows), "target": "price"}))
    return study.lab("check", code=1).out


def test_a_crash_is_placed_and_a_column_is_not_taken_for_a_variable(study):
    source = "import json, os\nrow = json.loads(next(open(os.environ['LAB_TRAIN'])))\nrow['Price']"
    study.write("code/fit.py", source)
    said = with_prices(study, "mae", f"{sys.executable} code/fit.py")
    assert "KeyError: 'Price' (at code/fit.py:3)" in said
    assert "Its rows call that column `price`." in said
    assert "env:" not in said


def test_before_the_start_a_fault_is_placed_in_the_file_that_the_owner_has(study):
    said = with_prices(study, "MAE", "true")
    assert "PROTOCOL.md:" in said
    assert "Did you mean `mae`?" in said
    assert "rev001" not in said
