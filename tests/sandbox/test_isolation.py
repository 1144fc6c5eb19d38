"""What bubblewrap and Docker let a command reach."""

import socket
from pathlib import Path

import pytest

from nightlab.sandbox.base import Mount

# Prints the arguments that can be written to.
WRITABLE = 'for path; do (echo changed >> "$path") 2>/dev/null && echo "$path"; done; true'


def test_what_is_not_mounted_is_absent(isolated, files):
    root = files("granted/a", "other/b")
    ran = isolated('ls "$1"; cat "$1"/*/*', root, mounts=[Mount.read(root / "granted")])
    assert ran.out == "granted\ngranted/a\n"


def test_only_writable_mounts_and_scratch_can_be_written(isolated, files):
    root = files("code/a", "NOTES.md", "state.json")
    mounts = [Mount.read(root), Mount.write(root / "code"), Mount.write(root / "NOTES.md")]
    allowed = ["code/a", "code/new", "NOTES.md", "/tmp/new", "/dev/shm/new"]
    refused = ["state.json", "new", "/nightlab-test", "/etc/nightlab-test"]
    assert isolated(WRITABLE, *allowed, *refused, cwd=root, mounts=mounts).out.split() == allowed
    assert (root / "NOTES.md").read_text() == "NOTES.md\nchanged\n"


def test_tmp_is_private_and_runs_programs(isolated, tmp_path):
    program = f"/tmp/{tmp_path.name}-program"
    assert isolated('cp /bin/true "$1" && "$1"', program).exit.code == 0
    assert not Path(program).exists()
    assert isolated('test -e "$1"', program).exit.code == 1


def test_it_has_no_capabilities_and_sees_no_other_process(isolated):
    assert isolated("grep CapEff /proc/self/status").out.split() == ["CapEff:", "0" * 16]
    assert int(isolated("ls -d /proc/[0-9]* | wc -l").out) <= 5


@pytest.mark.parametrize("network", [False, True])
def test_only_a_granted_network_is_shared_between_launches(isolated, network):
    """The listener is in a sandbox too, because a test engine has a network of its own."""
    listen = (
        "import socket, time; server = socket.create_server(('127.0.0.1', 0));"
        "print(server.getsockname()[1], end=''); time.sleep(60)"
    )
    codes = []

    def connect(stream, port):
        code = f"import socket; socket.create_connection(('127.0.0.1', {int(port)}))"
        codes.append(isolated.python(code, network=network).exit.code)

    isolated.python(
        listen, network=True, on_output=connect, should_stop=lambda _: "done" if codes else None
    )
    assert codes == [0 if network else 1]


def test_a_mounted_socket_takes_connections(isolated, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with socket.socket(socket.AF_UNIX) as server:
        server.bind("lab.sock")
        server.listen()
        code = "import socket; socket.socket(socket.AF_UNIX).connect('/run/lab/lab.sock')"
        assert isolated.python(code, mounts=[Mount(tmp_path, Path("/run/lab"))]).exit.code == 0


def test_a_later_mount_covers_earlier_ones_beneath_it(isolated, files):
    root = files("code/a")
    mounts = [Mount.write(root / "code"), Mount.write(root), Mount.read(root)]
    assert isolated(WRITABLE, "code/a", "new", cwd=root, mounts=mounts).ending == ("exited", 0)
    assert (root / "code/a").read_text() == "code/a\n"
    assert not (root / "new").exists()


def test_hidden_files_and_folders_are_empty(isolated, files):
    root = files(".env", "reserve/answers", "open")
    mounts = [Mount.write(root), Mount.hide(root / ".env"), Mount.hide(root / "reserve")]
    ran = isolated("cat .env open; ls -A reserve; echo x > .env; rm .env", cwd=root, mounts=mounts)
    assert ran.out == "open\n"
    assert (root / ".env").read_text() == ".env\n"


def test_a_hidden_folder_is_read_only_but_takes_later_mounts(isolated, files):
    root = files(".lab/secret", ".lab/out/7/a", ".lab/out/8/b")
    mounts = [Mount.write(root), Mount.hide(root / ".lab"), Mount.write(root / ".lab/out/7")]
    script = f"ls . out; {WRITABLE}"
    ran = isolated(script, "new", "out/new", "out/7/a", cwd=root / ".lab", mounts=mounts)
    assert ran.out.split() == [".:", "out", "out:", "7", "out/7/a"]


def test_hiding_what_is_missing_or_out_of_sight_does_nothing(isolated, files):
    root = files("project/a", "elsewhere/b")
    hidden = ["project/missing", "project/a/beneath", "elsewhere"]
    mounts = [Mount.write(root / "project"), *(Mount.hide(root / name) for name in hidden)]
    assert isolated("ls . ..", cwd=root / "project", mounts=mounts).out.split() == [
        *(".:", "a", "..:", "project")
    ]


def test_hiding_a_folder_hides_what_was_mounted_beneath_it(isolated, files):
    root = files("data/part/a")
    mounts = [Mount.read(root / "data/part"), Mount.hide(root / "data")]
    ran = isolated('ls -A "$1"', root / "data", mounts=mounts)
    assert (ran.exit.code, ran.out) == (0, "")


def test_hiding_goes_by_what_is_mounted_there(isolated, files):
    root = files("project/live", "export/scorers/f1.py")
    project = root / "project"
    mounts = [Mount(root / "export", project), Mount.hide(project / "scorers")]
    ran = isolated("ls scorers", cwd=project, mounts=mounts)
    assert (ran.exit.code, ran.out) == (0, "")


@pytest.mark.parametrize("shown", ["disk", "link", "."])
@pytest.mark.parametrize("hidden", ["disk", "link"])
def test_a_file_is_hidden_under_each_of_its_names(isolated, files, shown, hidden):
    root = files("disk/reserve.csv", "disk/open.csv")
    (root / "link").symlink_to(root / "disk")
    mounts = [Mount.read(root / shown), Mount.hide(root / hidden / "reserve.csv")]
    ran = isolated('cat "$1"/disk/* "$1"/link/*', root, mounts=mounts)
    assert set(ran.out.split()) == {"disk/open.csv"}


def test_a_protected_file_cannot_be_swapped_by_renaming_its_parent(isolated, files):
    root = files("conf/sub/lock")
    mounts = [Mount.write(root), Mount.read(root / "conf/sub/lock")]
    script = "mv conf/sub conf/old; mv conf old; mkdir -p conf/sub; echo x > conf/sub/lock"
    isolated(f"touch conf/sub/new; {script}", cwd=root, mounts=mounts)
    assert (root / "conf/sub/lock").read_text() == "conf/sub/lock\n"
    assert (root / "conf/sub/new").exists()


def test_ignored_files_show_through_an_exported_tree(isolated, files):
    root = files("project/train.py", "project/tools/.venv/a", "project/b", "export/train.py")
    project = root / "project"
    ignored = [Mount.read(project / "tools/.venv"), Mount.read(project / "b")]
    mounts = [Mount(root / "export", project), *ignored]
    ran = isolated("cat train.py tools/.venv/a b", cwd=project, mounts=mounts)
    assert ran.out.split() == ["export/train.py", "project/tools/.venv/a", "project/b"]


def test_odd_names_mount(isolated, files):
    root = files("a b,c:d=é/--x/secret", "a b,c:d=é/open")
    folder = root / "a b,c:d=é"
    mounts = [Mount.read(folder), Mount.hide(folder / "--x")]
    assert isolated("cat open ./--x/*", cwd=folder, mounts=mounts).out == "a b,c:d=é/open\n"


def test_a_loop_of_links_breaks_the_sandbox(isolated, tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    ran = isolated("true", mounts=[Mount.read(tmp_path), Mount(tmp_path, tmp_path / "loop/in")])
    assert (ran.exit.how, "loop of symbolic links" in ran.exit.detail) == ("broken", True)


def test_a_folder_on_a_file_breaks_the_sandbox(isolated, files):
    root = files("file", "folder/a")
    ran = isolated("true", mounts=[Mount.read(root), Mount(root / "folder", root / "file")])
    assert ran.ending == ("broken", None)
    assert f"{root}/file" in ran.exit.detail
