"""What a trial and a scorer can reach."""

import os
import socket
import sys
from pathlib import Path

import pytest

from nightlab.contract.errors import LabError
from nightlab.record.git import Git
from nightlab.record.store import address_file
from nightlab.trials.spec import Scorer
from support.attempts import allowed, attempt, commit, inputs, probes

SANDBOXES = ["bubblewrap", pytest.param("docker", marks=pytest.mark.slow)]


@pytest.fixture
def outside(tmp_path):
    folder = tmp_path / "outside"
    (folder / "bin").mkdir(parents=True)
    (folder / "rows.csv").write_text("reserved\n")
    (folder / "weights").write_text("shared\n")
    return folder


@pytest.mark.parametrize("sandbox", SANDBOXES)
def test_a_trial_sees_the_sealed_tree_and_ignored_files_and_no_more(study, outside, sandbox):
    study.write("code/version", "sealed")
    study.write("runs/r001/units.json", "{}")
    tree = commit(study)
    for path in ("code/version", "code/new", ".venv/lib", ".env", "drafts/x", ".lab/out/sealed/x"):
        study.write(path, "A=later")
    script = probes(
        sealed="grep sealed code/version", home=f'[ "$PWD" = "{study.root}" ]',
        ignored="grep later .venv/lib", out='touch "$LAB_OUT/a" ~/a /tmp/a',
        new="cat code/new", dotenv="grep later .env", drafts="cat drafts/x",
        git="ls .git/refs/heads/main",
        record="cat runs/r001/units.json", others="cat .lab/out/sealed/x",
        outside=f"cat {outside}/weights", edit="touch code/version", create="touch new",
        edit_ignored="touch .venv/lib",
    )  # fmt: skip
    ran = attempt(study, script, tree=tree, sandbox=sandbox)
    assert allowed(ran.log) == {"sealed", "home", "ignored", "out"}


def test_an_editable_install_brings_in_no_later_edit(study):
    study.write("code/model.py", "SCORE = 1")
    tree = commit(study)
    study.write("code/model.py", "SCORE = 2")
    study.write(".venv/site/model.pth", f"{study / 'code'}\n")
    program = (
        "import site; site.addsitedir('.venv/site'); import model; print('score:', model.SCORE)"
    )
    assert attempt(study, f'{sys.executable} -c "{program}"', tree=tree).result.scores["score"] == 1


def test_a_trial_gets_only_the_exported_variables_that_are_granted(study, monkeypatch):
    monkeypatch.setenv("GRANTED", "yes")
    monkeypatch.setenv("UNGRANTED", "yes")
    study.write(".env", "FILED=yes\n")
    ran = attempt(study, "env", front={"trial": {"env": ["GRANTED", "FILED"]}})
    given = dict(line.split("=", 1) for line in ran.log.splitlines())
    assert [name for name, value in given.items() if value == "yes"] == ["GRANTED"]
    assert (given["LAB_SEED"], given["LAB_ARM"]) == ("41", "treatment")
    assert given["HOME"] != os.environ["HOME"]


def test_granted_paths_are_found_under_the_throwaway_home(study):
    (Path.home() / "data").mkdir()
    (Path.home() / "data/x").touch()
    script = probes(
        read="cat ~/data/x", write="touch ~/cache/y", write_read_only="touch ~/data/y",
        rest=f"cat {Path.home()}/.gitconfig",
    )  # fmt: skip
    ran = attempt(study, script, front={"trial": {"read": "~/data", "write": "~/cache"}})
    assert allowed(ran.log) == {"read", "write"}
    assert (Path.home() / "cache/y").exists()


@pytest.mark.parametrize("network", [False, True])
def test_the_network_is_there_only_if_granted(study, network):
    with socket.create_server(("127.0.0.1", 0)) as server:
        program = f"import socket; socket.create_connection({server.getsockname()})"
        script = probes(connect=f'{sys.executable} -c "{program}"')
        ran = attempt(study, script, front={"trial": {"network": network}})
    assert bool(allowed(ran.log)) == network


@pytest.mark.parametrize(
    ("grant", "cause"),
    [({"read": "../nothing"}, "does not exist"), ({"write": "code"}, "inside the project")],
)
def test_a_bad_grant_is_named(study, grant, cause):
    with pytest.raises(LabError, match=cause):
        attempt(study, "true", front={"trial": grant})


@pytest.mark.parametrize("sandbox", SANDBOXES)
@pytest.mark.parametrize("kind", ["read", "write"])
def test_a_grant_over_everything_shows_no_secret(study, outside, tmp_path, kind, sandbox):
    study.write("../sockets/socket", "the owner's")
    study.write(".env", "KEY=filed")
    study.write(address_file(Git(study.root)), str(tmp_path / "sockets/socket"))
    script = probes(
        granted=f"cat {outside}/weights", data=f"grep reserved {outside}/rows.csv",
        socket=f"cat {tmp_path}/sockets/socket", dotenv="grep filed .env",
        git="ls .git/refs/heads/main",
        move=f"mv {outside} {tmp_path}/moved", edit="touch code/score.sh",
    )  # fmt: skip
    front = {"trial": {kind: str(tmp_path)}}
    ran = attempt(study, script, front=front, secrets=[outside / "rows.csv"], sandbox=sandbox)
    assert allowed(ran.log) == {"granted"}


def test_an_installation_on_the_path_shows_no_secret(study, outside, monkeypatch):
    (outside / "conda-meta").mkdir()
    monkeypatch.setenv("PATH", f"{outside}/bin:{os.environ['PATH']}")
    script = probes(rest=f"cat {outside}/weights", data=f"grep reserved {outside}/rows.csv")
    assert allowed(attempt(study, script, secrets=[outside / "rows.csv"]).log) == {"rest"}


def test_only_the_owners_ignored_links_lead_out_and_never_to_a_secret(study, outside):
    study.write(".git/info/exclude", "linked*\n")
    study.write(".env", "KEY=filed")
    (study / "linked").symlink_to(outside)
    (study / "linked-env").symlink_to(study / ".env")
    (study / "code/linked").symlink_to(outside)
    (study / "code/committed").symlink_to(outside)
    script = probes(
        owners="cat linked/weights", data="grep reserved linked/rows.csv",
        dotenv="grep filed linked-env", agents="cat code/linked/weights",
        committed="cat code/committed/weights",
    )  # fmt: skip
    assert allowed(attempt(study, script, secrets=[outside / "rows.csv"]).log) == {"owners"}


def test_a_dotenv_that_was_committed_reaches_no_trial(study):
    study.write(".env", "KEY=filed")
    study.git("add", "--force", ".env")
    assert not allowed(attempt(study, probes(dotenv="grep filed .env"), sandbox="process").log)


def scorer_sees(study, command, path, *, trusted=True, **options):
    """The probes that succeed in a scorer, which reports them by failing."""
    study.write(path, probes(
        code="cat code/score.sh", answers='grep hidden "$LAB_ANSWERS"', key='cat "${0%/*}/key"',
        output='cat "$LAB_OUT/made"', write='touch "$LAB_OUT/more"', variable='[ "$GRANTED" ]',
    ) + "exit 1")  # fmt: skip
    study.write(Path(path).with_name("key"), "42")
    # By a glob, since a trial whose command names the scorer's file is shown it.
    script = probes(
        scorer=f"cat {path}*", answers='grep hidden "$LAB_CASES"',
        cases='grep c0 "$LAB_CASES"', train='grep open "$LAB_TRAIN"', out='touch "$LAB_OUT/made"',
    )  # fmt: skip
    ran = attempt(
        study, script, scorer=Scorer(command, trusted), inputs=inputs("hidden"), **options
    )
    assert "hidden" not in ran.result.note
    return allowed(ran.log), allowed(study.read(f".lab/out/scorers/{ran.result.trial}.log"))


@pytest.mark.parametrize("sandbox", SANDBOXES)
@pytest.mark.parametrize("path", ["scorers/f.sh", "../judge/f.sh"])
def test_the_owners_scorer_and_the_agents_code_never_meet(study, tmp_path, path, sandbox):
    front, secrets = {"trial": {"read": str(tmp_path)}}, [tmp_path / "judge"]
    trial, scorer = scorer_sees(
        study, f"sh {path}", path, front=front, secrets=secrets, sandbox=sandbox
    )
    assert trial == {"cases", "train", "out"}
    assert scorer == {"answers", "key", "output"}


@pytest.mark.parametrize(("path", "trusted"), [("code/f.sh", True), ("tools/f.sh", False)])
def test_an_agents_scorer_gets_no_granted_variable(study, monkeypatch, path, trusted):
    monkeypatch.setenv("GRANTED", "yes")
    front = {"trial": {"env": "GRANTED"}}
    _, scorer = scorer_sees(study, f"sh {path}", path, trusted=trusted, front=front)
    assert scorer == {"code", "answers", "key", "output"}
