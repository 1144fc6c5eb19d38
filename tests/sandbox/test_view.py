"""Which of this machine's installations a command sees under bubblewrap."""

import os
import socket
import sys
import venv
from pathlib import Path

import pytest

from nightlab.sandbox import view
from nightlab.sandbox.base import Mount
from nightlab.sandbox.view import installations


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    return tmp_path


@pytest.fixture
def bwrap(shell):
    return shell("bubblewrap")


def program(path, script="echo ran"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return path


def link(path, to):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(to)


def shown(home, *entries):
    found = installations(os.pathsep.join(str(home / entry) for entry in entries))
    return [str(path.relative_to(home)) for path in found if path.is_relative_to(home)]


@pytest.mark.parametrize(
    ("entry", "others", "expected"),
    [
        ("bin", ["lib/a"], ["bin"]),
        (".local/bin", [".local/share/keyrings/a"], [".local/bin"]),
        (".cargo/bin", [".cargo/credentials.toml"], [".cargo/bin"]),
        ("p/.venv/bin", ["p/.venv/pyvenv.cfg"], ["p/.venv"]),
        ("p/tools", ["p/.env"], ["p/tools"]),
        ("p/bin", ["p/lib/a", "p/.env"], ["p/bin", "p/lib"]),
        ("p/node_modules/.bin", [], ["p/node_modules"]),
        (".pyenv/shims", [], [".pyenv"]),
        ("conda/condabin", ["conda/conda-meta/a"], ["conda"]),
        (".nvm/versions/v22/bin", [".nvm/versions/v22/include/node/a"], [".nvm/versions/v22"]),
    ],
)
def test_a_folder_on_path_brings_its_installation_and_no_more(home, files, entry, others, expected):
    files(f"{entry}/tool", *others)
    assert shown(home, entry) == expected


def test_folders_that_hold_everything_are_never_shown(home, files):
    files("pyvenv.cfg", ".local/share/a", "shims/a")
    link(home / "alias", home)
    entries = ["/", "/tmp", "/run", "", ".", "code", home, home.parent, home / "bin/.."]
    entries += [home / name for name in ("alias", ".local", ".local/share", "missing", "shims")]
    found = installations(os.pathsep.join(map(str, entries)))
    assert set(found) - set(installations("")) == {home / "shims"}


def test_links_bring_what_their_programs_need(home, files):
    tool = ".local/share/uv/tools/ruff"
    files(f"{tool}/pyvenv.cfg", "notes/diary")
    link(home / ".local/bin/ruff", program(home / tool / "bin/ruff"))
    program(home / ".local/lib/node_modules/codex/bin/codex.js")
    link(home / ".local/bin/codex", "../lib/node_modules/codex/bin/codex.js")
    link(home / ".local/bin/script", program(home / "project/script.sh"))
    for name in ("notes", "notes/diary", "missing", ".local/bin/loop"):
        link(home / ".local/bin" / Path(name).name, home / name)
    expected = [".local/bin", ".local/lib/node_modules", tool, "project/script.sh"]
    assert shown(home, ".local/bin") == expected


def test_a_copied_venv_brings_its_base_python(home, files):
    files("v/bin/python", "base/bin/python3", "base/lib/python3.12/os.py")
    (home / "v/pyvenv.cfg").write_text(f"home = {home}/base/bin\n")
    assert shown(home, "v/bin") == ["base", "v"]


def test_a_program_installed_later_is_found(home):
    (home / "bin").mkdir()
    os.utime(home / "bin", (0, 0))
    assert shown(home, "bin") == ["bin"]
    link(home / "bin/tool", program(home / "apps/tool"))
    assert shown(home, "bin") == ["apps/tool", "bin"]


def test_programs_in_the_home_run_and_the_rest_of_it_is_absent(bwrap, home, files):
    files(".ssh/key", ".local/share/keyrings/a")
    link(home / "apps/current/bin/tool", program(home / "apps/1.2/bin/tool"))
    link(home / ".local/bin/tool", home / "apps/current/bin/tool")
    path = f"{home}/.local/bin:/usr/bin:/bin"
    ran = bwrap('tool; ls -A "$1"; ls -A "$1/.local"', home, env={"PATH": path})
    assert ran.out.split() == ["ran", ".local", "apps", "bin"]


def test_a_home_within_a_system_folder_is_absent_too(bwrap, tmp_path, files, monkeypatch):
    home = files("opt/me/.ssh/key", "opt/app/a") / "opt/me"
    program(home / "bin/tool")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setattr(view, "SYSTEM", (*view.SYSTEM, tmp_path / "opt"))
    ran = bwrap('tool; ls -A "$1"; ls "$1/../app"', home, env={"PATH": f"{home}/bin:/usr/bin:/bin"})
    assert ran.out.split() == ["ran", "bin", "a"]


def test_the_labs_own_interpreter_runs(bwrap):
    assert bwrap.run([sys.executable, "-c", "import ssl, sys; print(sys.prefix)"]).out == (
        f"{sys.prefix}\n"
    )


def test_a_venv_in_the_project_runs_over_an_exported_tree(bwrap, files):
    root = files("project/live", "export/sealed")
    project = root / "project"
    venv.create(project / "tools/.venv", symlinks=True)
    ran = bwrap(
        "ls; python -c 'import sys; print(sys.prefix)'",
        cwd=project,
        env={"PATH": f"{project}/tools/.venv/bin:/usr/bin:/bin"},
        mounts=[Mount(root / "export", project), Mount.read(project / "tools/.venv")],
    )
    assert ran.out.split() == ["sealed", "tools", f"{project}/tools/.venv"]


def test_no_mount_point_is_made_in_an_installation(bwrap, home):
    tools = program(home / "bin/tool").parent
    ran = bwrap("true", env={"PATH": f"{tools}:/bin"}, mounts=[Mount(home, tools / "new")])
    assert (ran.exit.how, (tools / "new").exists()) == ("broken", False)


def test_run_is_empty_and_the_engines_socket_is_hidden(bwrap, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/engine")
    with socket.socket(socket.AF_UNIX) as engine, socket.socket(socket.AF_UNIX) as other:
        engine.bind("engine")
        other.bind("other")
        script = 'ls -A /run; for name in *; do test -S "$name" && echo "$name"; done'
        assert bwrap(script, cwd=tmp_path, mounts=[Mount.read(tmp_path)]).out == "other\n"


@pytest.mark.parametrize(("network", "expected"), [(True, "ca.pem\n"), (False, "")])
def test_named_certificates_come_with_the_network(bwrap, files, network, expected):
    env = {"SSL_CERT_FILE": str(files("ca.pem") / "ca.pem")}
    assert bwrap('cat "$SSL_CERT_FILE"', env=env, network=network).out == expected


def test_the_resolvers_settings_come_with_the_network(bwrap):
    assert bwrap("cat /etc/resolv.conf", network=True).out == Path("/etc/resolv.conf").read_text()


@pytest.mark.parametrize(("owners", "expected"), [(None, "0,1"), ("3, 5,7", "3,5"), ("", "")])
def test_gpus_are_the_first_of_the_owners(bwrap, monkeypatch, owners, expected):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if owners is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", owners)
    assert bwrap('echo "$CUDA_VISIBLE_DEVICES"', gpus=2).out == f"{expected}\n"
