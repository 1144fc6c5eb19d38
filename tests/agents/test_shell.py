import pytest

from nightlab.agents.shell import named_paths

FILES = ["run.py", "my run.py", "conf.yaml", "pkg/mod.py", "pkg/__main__.py"]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "pkg").mkdir()
    for name in FILES:
        (tmp_path / name).touch()
    return tmp_path


@pytest.mark.parametrize(
    ("command", "names"),
    [
        ("python run.py --seed {seed} missing.py pkg", ["run.py"]),
        ("./run.py&&python run.py", ["run.py"]),
        ("python 'my run.py' --config=conf.yaml", ["my run.py", "conf.yaml"]),
        ("python my\\ run.py <conf.yaml >run.py", ["my run.py", "conf.yaml"]),
        ("CONFIG=conf.yaml python -m pkg.mod", ["conf.yaml", "pkg/mod.py"]),
        ("python -m pkg", ["pkg/__main__.py"]),
        ("sh -c 'python run.py; true'", ["run.py"]),
        ('python run.py "conf.yaml', ["run.py", "conf.yaml"]),
        ("python run.py ~nobody-at-all/x \0 " + "x" * 5000 + " -m '' \\", ["run.py"]),
        ("true # run.py", []),
    ],
)
def test_the_files_that_a_command_names(folder, command, names):
    assert named_paths(command, folder) == [folder / name for name in names]


def test_the_home_is_expanded(folder, monkeypatch):
    monkeypatch.setenv("HOME", str(folder))
    found = named_paths("python ~/run.py --config=$HOME/conf.yaml", folder / "pkg")
    assert found == [folder / "run.py", folder / "conf.yaml"]


def test_a_link_is_named_and_not_followed(folder):
    (folder / "link").symlink_to("run.py")
    assert named_paths("sh pkg/../link", folder) == [folder / "link"]
