import json
import os
import re
import shutil
import venv
from pathlib import Path

import pytest

from nightlab.sandbox import backends

KEY = "sk-ant-0123456789abcdefXYZ"


@pytest.fixture
def building(study):
    return study.walk_to("build")


@pytest.fixture
def trial(building):
    return building.lab("trial", "new", "exp01", "--seed", 7).out.strip()


def strict_rows(text):
    return [json.loads(line, parse_constant=pytest.fail) for line in text.splitlines()]


def test_new_prints_only_the_folder_and_records_the_launch(building):
    said = building.lab(
        "trial", "new", "exp01", "--config", '{"lr": 0.1}', "--spec", "s.md", "--command", "make"
    )
    assert re.fullmatch(r"runs/r001/trials/\d{8}T\d{4}-[0-9a-f]{4}\n", said.out)
    folder = building / said.out.strip()
    config = json.loads((folder / "config.json").read_text())
    assert set(config) >= {
        "format", "trial_id", "exp_id", "run", "revision", "phase", "start_time", "spec", "command",
        "seed", "argv", "cwd", "git_commit", "git_dirty", "hardware", "packages", "agent", "config",
    }  # fmt: skip
    assert 0 <= config["seed"] < 2**31
    assert f"{config['seed']} was derived" in said.err
    assert config["config"] == {"lr": 0.1, "seed": config["seed"]}
    assert (folder / "results.jsonl").read_text() == (folder / "console.log").read_text() == ""
    launched = {"exp": "exp01", "spec": "s.md", "trial": folder.name, "seed": config["seed"]}
    assert building.last("trial.launch") == launched
    assert building.state["active_trials"] == [folder.name]


def test_the_seed_flag_outranks_the_config_and_zero_is_a_seed(building):
    for flags, seed in ((["--seed", 0], 0), ([], 5)):
        said = building.lab("trial", "new", "x", "--config", '{"seed": 5}', *flags)
        assert (building.last("trial.launch")["seed"], said.err) == (seed, "")


def test_versions_are_those_of_the_python_on_the_path(building, tmp_path, monkeypatch):
    venv.create(tmp_path / "env", symlinks=True)
    info = next((tmp_path / "env").glob("lib/*/site-packages")) / "widget-1.2.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: widget\nVersion: 1.2\n")
    monkeypatch.setenv("PATH", f"{tmp_path}/env/bin:{os.environ['PATH']}")
    folder = building.lab("trial", "new", "--packages", "widget,absent", "x").out.strip()
    packages = json.loads(building.read(f"{folder}/config.json"))["packages"]
    assert set(packages) == {"python", "executable", "widget"}
    assert packages["widget"] == "1.2"


def test_bad_input_is_refused(building, trial):
    for words, arguments in (
        ("1 to 80 characters", ["new", " "]),
        ("1 to 80 characters", ["new", "x" * 81]),
        ("whole number", ["new", "x", "--config", '{"seed": 1.5}']),
        ("limit is 4096", ["new", "x", "--note", "n" * 5000]),
        ("holds nan", ["log", trial, "--data", '{"loss": NaN}']),
        ("holds inf", ["log", trial, "--data", '{"loss": [1e999]}']),
        ("JSON object", ["log", trial, "--data", "[1]"]),
        ("limit is 4096", ["log", trial, "--data", f'{{"a": "{"x" * 5000}"}}', "--metric-msg=m"]),
        ("no trial", ["log", "*", "--data", "{}"]),
        ("summary.md: is missing or empty", ["done", trial]),
        ("needs `--reason", ["done", trial, "--killed", "--summary=s"]),
        ("goes with --killed", ["done", trial, "--reason=r", "--summary=s"]),
        ("still open", ["verdict", trial, "--verdict", "GO"]),
    ):
        assert words in building.refused("trial", *arguments)
    assert "owner opened" in building.refused("trial", "log", trial, "--data={}", role="phase")


def test_trials_open_only_in_their_phases(started):
    assert "build, pilot, execute" in started.refused("trial", "new", "exp01")


def test_an_odd_experiment_id_stays_text(building):
    names = ["../../x", "a|b\n| 9 | <img src=x>", "\x1b[2J $(id) 試験", "caf\udce9"]
    for name in names:
        folder = building.lab("trial", "new", name).out.strip()
        assert Path(folder).parent == Path("runs/r001/trials")
        building.lab("trial", "done", folder, "--summary=s")
    rows = [row for row in building.read("LEDGER.md").splitlines() if "runs/" in row and "|" in row]
    assert [row.count("|") for row in rows] == [8] * len(names)
    assert "<img" not in building.read("LEDGER.md")
    listing = building.lab("trial", "list").out
    assert (len(listing.splitlines()), "\x1b" in listing) == (1 + len(names), False)
    building.lab("verify")


def test_every_row_is_kept_though_the_feed_is_throttled(building, trial):
    building.lab("trial", "log", trial, "--data", '{"step": 1}', "--metric-msg", "one")
    late = building.lab("trial", "log", trial, '--data={"step": 2, "ts": "x"}', "--metric-msg=two")
    assert "Dropped" in late.err
    first, second = strict_rows(building.read(f"{trial}/results.jsonl"))
    assert (set(first), second) == ({"step", "ts"}, {"step": 2, "ts": "x"})
    assert [e["data"] for e in building.events("metric")] == [{"step": 1, "trial": trial[-18:]}]


def test_whatever_code_appended_is_committed_as_strict_json(building, trial, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "123456")
    appended = (
        b'\xef\xbb\xbf{"n": 123456}\r\n\n{"a": NaN, "b": [-Infinity, 1e999]}\n[1]\n{"c": "\xe2'
    )
    (building / trial / "results.jsonl").write_bytes(appended)
    said = building.lab("trial", "done", trial, "--summary=s")
    assert strict_rows(building.git("show", f"HEAD:{trial}/results.jsonl")) == [
        {"n": 123456},
        {"a": "NaN", "b": ["-Infinity", "1e999"]},
        {"unparsed": "[1]"},
        {"unparsed": '{"c": "\ufffd'},
    ]
    assert "results.jsonl:3: JSON has no NaN" in said.err
    assert "results.jsonl:4: A line that is no JSON" in said.err


def test_no_secret_reaches_git(building, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", 'plain"words')
    both = f'{KEY} plain"words'
    row = json.dumps({KEY: [both]})
    flags = ("--config", row, "--command", both, "--note", both, "--spec", both)
    folder = building.lab("trial", "new", KEY, *flags).out.strip()
    for name in ("console.log", "summary.md", "plots/notes.txt"):
        building.write(f"{folder}/{name}", f"{name} {both}\n")
    building.write(f"{folder}/results.jsonl", f"{row}\n{both}\n")
    building.lab("trial", "log", folder, "--data", row, "--metric-msg", both)
    building.lab("trial", "done", folder, "--killed", "--reason", both)
    building.lab("trial", "verdict", folder, "--verdict", "GO", "--note", both)
    history = building.git("log", "-p", "--text")
    assert "plots/notes.txt [REDACTED] [REDACTED]" in history
    assert not re.search(r'sk-ant-0123|plain\\*"words', history)


def test_a_link_is_refused_rather_than_followed_or_dropped(building, trial, tmp_path):
    (tmp_path / "elsewhere").write_text("{}\n")
    (building / trial / "results.jsonl").unlink()
    (building / trial / "results.jsonl").symlink_to(tmp_path / "elsewhere")
    assert "is a link" in building.refused("trial", "done", trial, "--summary=s")


def test_a_killed_trial_says_why(building, trial):
    building.lab("trial", "done", f"{building / trial}/", "--killed", "--reason=OOM", "--summary=s")
    kill, done = building.events()[-2:]
    identity = {"exp": "exp01", "trial": Path(trial).name}
    assert (kill["type"], kill["data"]) == ("kill", {**identity, "reason": "OOM"})
    assert done["data"] == {**identity, "verdict": None, "killed": True}
    config = json.loads(building.read(f"{trial}/config.json"))
    assert (config["outcome"], config["kill_reason"]) == ("killed", "OOM")


def test_a_closed_trial_never_changes_and_an_opinion_upsets_no_check(building, trial):
    building.lab("trial", "done", trial, "--summary=s", "--verdict", "GO")
    before = building.snapshot()
    assert "is closed" in building.refused("trial", "log", trial, "--data={}", "--metric-msg=m")
    assert "is closed" in building.refused("trial", "done", trial, "--summary=other")
    building.lab("trial", "verdict", trial, "--verdict", "NO-GO", "--note", "a|b")
    changed = {path.name for path, now in building.snapshot().items() if before[path] != now}
    assert changed == {"LEDGER.md", "events.jsonl", "state.json"}
    assert f"| done | NO-GO | `{trial}` | a/b |" in building.read("LEDGER.md")
    assert "NO-GO (opinion)" in building.lab("trial", "list").out
    building.lab("validate")
    building.lab("verify")


@pytest.mark.slow
def test_an_opinion_has_no_part_in_the_verdict(building, trial):
    building.lab("trial", "done", trial, "--summary=s", "--verdict", "NO-GO")
    assert building.walk_to("decide").last("run.done")["verdicts"] == {"H1": "GO"}
    building.lab("verify")


def test_an_open_trial_survives_a_clone(building, trial):
    clone = building.clone()
    clone.lab("validate")
    clone.lab("verify")
    assert "is open" in clone.refused("state", "set", "phase=pilot")
    clone.lab("trial", "log", trial, "--data", '{"step": 1}')
    clone.lab("trial", "done", trial, "--summary=Finished elsewhere.")
    assert "Finished elsewhere." in clone.lab("trial", "show", trial).out
    clone.lab("validate")
    clone.lab("verify")


@pytest.mark.slow
@pytest.mark.parametrize("isolation", ["enforced", "audited"])
def test_a_session_works_a_trial_by_hand(building, isolation):
    if isolation == "enforced" and (obstacle := backends.why_not("bubblewrap")):
        pytest.skip(obstacle)
    building.conf(isolation=isolation)
    building.agent(
        build=f"""
        trial=$(lab trial new exp01 --seed 1)
        echo '{{"loss": NaN}}' >>"$trial/results.jsonl"
        lab trial log "$trial" --data '{{"loss": 1, "ts": "now"}}'
        echo "using {KEY}" >>"$trial/console.log"
        echo Diverged. >"$trial/summary.md"
        lab trial done "$trial" --verdict NO-GO
        echo later >>"$trial/console.log" || true
        lab trial new exp01 --seed 2 >drafts/left-open
        """
    )
    building.lab("loop", "--max-iterations", 1)
    closed = f"runs/r001/trials/{building.events('trial.done')[0]['data']['trial']}"
    clone = building.clone()
    assert strict_rows(clone.read(f"{closed}/results.jsonl")) == [
        {"loss": "NaN"},
        {"loss": 1, "ts": "now"},
    ]
    assert building.read(f"{closed}/console.log") == "using [REDACTED]\n"
    assert clone.read(f"{closed}/summary.md") == "Diverged.\n"
    assert json.loads(clone.read(f"{closed}/config.json"))["packages"]["python"] != "unknown"
    undone = [path for e in building.events("audit.found") for path in e["data"]["changed"]]
    assert undone == ([f"{closed}/console.log"] if isolation == "audited" else [])

    left_open = building.read("drafts/left-open").strip()
    assert (building / left_open / "results.jsonl").is_symlink() == (isolation == "enforced")
    shutil.rmtree(building / "drafts")
    building.lab("trial", "log", left_open, "--data={}")
    building.lab("trial", "done", left_open, "--summary=s")
    building.lab("verify")
