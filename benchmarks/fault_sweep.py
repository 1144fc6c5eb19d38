"""Disturb the loop at random points while others write, and count what the record gets wrong.

A fault is a kill, a pause, a full disk or a git command. Each project is taken to its conclusion by
the builtin agent, and is then checked, also against an undisturbed run on the same draws. The
driver and the writers are real `lab` processes, forked from this one so that no time goes into
imports. The seed fixes every choice, though not the instruction that a fault lands on. Exits with 1
on a loss.

    tools/.venv/bin/python benchmarks/fault_sweep.py --faults 500 --writers 8
"""

import argparse
import json
import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from itertools import count, zip_longest
from multiprocessing.process import BaseProcess
from pathlib import Path
from random import Random

import psutil

from nightlab.contract.events.project import PhaseEntered, PhaseExited

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tools"))
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from nightlab import cli
from nightlab.record import state as states
from nightlab.record.clone.journal import Journal
from nightlab.record.feed import Feed
from nightlab.record.git import Git
from nightlab.record.lock import Lock
from nightlab.record.store import Record
from support.study import SCORE_SCRIPT, Study, experiment, protocol

FAULTS = (
    "events lost", "events repeated", "half transitions", "units counted twice",
    "seals drawn twice", "orphans", "temporary folders left", "projects not concluded",
    "projects failing `lab verify`", "verdicts unlike the undisturbed run's",
)  # fmt: skip
PATIENCE_SECONDS = 120
ORPHAN_SECONDS = 30
PAUSE_SECONDS = 4
"""Longer than a trial may run."""
TORN = "never acknowledged"
_IN_NAMESPACE = "SWEEP_IN_NAMESPACE"
_FOLLOWERS = {"phase.exit": "phase.enter", "run.sealed": "units.drawn"}


def fork(work: Callable[..., object], *arguments: object) -> BaseProcess:
    process = multiprocessing.get_context("fork").Process(target=work, args=arguments)
    process.start()
    return process


def wait_until(condition: Callable[[], object], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.01)


class Project:
    def __init__(self, folder: Path, random: Random, counts: Counter[str]) -> None:
        self.folder, self.random, self.counts = folder, random, counts
        self.disk = folder / "disk"
        self.disk.mkdir(parents=True)
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "small", self.disk], check=True)
        self.study = Study(self.disk / "study")
        self.study.conf(min_free_disk_mb=1)
        self.feed = self.study / "events.jsonl"
        self.published: set[bytes] = set()
        self.draws: set[bytes] = set()
        # While this file exists a trial never ends by itself, so an orphan would stay in sight.
        self.hold = folder / "signals" / "hold"
        for made in (self.hold.parent, self.disk / "tmp"):
            made.mkdir()
        hang = f'while [ -e "{self.hold}" ]; do sleep 0.1; done\n'
        self.study.write("code/score.sh", hang + SCORE_SCRIPT)
        near = experiment(treatment=0.63, units=None, design="lean", time_limit=PAUSE_SECONDS - 1)
        self.study.write("PROTOCOL.md", protocol([near], trial={"read": [str(self.hold.parent)]}))
        self.study.lab("init")
        self.study.git("clone", "--quiet", ".", str(folder / "theirs"))
        self.study.git("branch", "elsewhere")

    def _become_lab(self, log: str) -> None:
        os.chdir(self.study.root)
        tempfile.tempdir = str(self.disk / "tmp")
        descriptor = os.open(self.folder / log, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
        for stream in (1, 2):
            os.dup2(descriptor, stream)

    def drive(self) -> None:
        self._become_lab("driver.log")
        sys.exit(cli.main(["loop"]))

    def write(self, seed: int) -> None:
        self._become_lab("writers.log")
        random = Random(seed)
        for number in count():
            time.sleep(random.uniform(0, 2))
            if (self.folder / "finished").exists():
                return
            if cli.main(["log", "note", "--msg", note := f"{seed}-{number}"]) == 0:
                with (self.folder / "acknowledged").open("a") as file:
                    file.write(f"{note}\n")

    def start_writer(self) -> BaseProcess:
        return fork(self.write, self.random.getrandbits(48))

    def _feed_now(self) -> bytes:
        """Git takes a file away for a moment as it replaces it."""
        try:
            return self.feed.read_bytes()
        except FileNotFoundError:
            return b""

    def _progress(self) -> int:
        content = self._feed_now()
        return content.count(b"\n") - content.count(b'"type":"note"')

    def _let_it_work(self, driver: BaseProcess) -> bool:
        """Returns False if it ended first."""
        steps, delay = self.random.randrange(9), self.random.uniform(0, 0.15)
        goal = self._progress() + steps
        wait_until(lambda: self._progress() >= goal or not driver.is_alive(), PATIENCE_SECONDS)
        time.sleep(delay if steps else 4 * delay)
        return driver.is_alive()

    def kills(self, driver: BaseProcess) -> None:
        if self.random.random() < 0.5:
            self.hold.touch()
            time.sleep(0.1)
        driver.kill()
        driver.join()
        self._count_orphans()
        self.hold.unlink(missing_ok=True)
        if self.random.random() < 0.3:
            self.tear()

    def pauses(self, driver: BaseProcess) -> None:
        lab = psutil.Process(driver.pid)
        stopped = [lab, *(lab.children(recursive=True) if self.random.random() < 0.5 else ())]
        for action, seconds in (("suspend", PAUSE_SECONDS), ("resume", 0)):
            for process in stopped:
                with suppress(psutil.NoSuchProcess):
                    getattr(process, action)()
            time.sleep(seconds)

    def full_disks(self, _driver: BaseProcess) -> None:
        with suppress(OSError), (self.disk / "filler").open("wb", buffering=0) as filler:
            while filler.write(bytes(2**20)):
                pass
        time.sleep(self.random.uniform(0.1, 1.5))
        (self.disk / "filler").unlink(missing_ok=True)

    def git_commands(self, _driver: BaseProcess) -> None:
        """Any may fail beside a writer. The owner then does what git and the lab tell them to."""
        theirs = self.folder / "theirs"
        _git(theirs, "commit", "--allow-empty", "--message=Theirs")
        commands = (
            [("pull", "--rebase", "--autostash", str(theirs), "main")],
            [("commit", "--all", "--message=Mine")],
            [("status",), ("gc",)],
        )
        for command in self.random.choice(commands):
            _git(self.study.root, *command)
        rebase, root = self.study / ".git/rebase-merge", self.study.root
        if rebase.exists():
            _git(root, "rebase", "--abort" if (rebase / "head-name").exists() else "--quit")
        if rebase.exists():
            _git(root, "reset", "--hard", "ORIG_HEAD")
            _git(root, "rebase", "--abort")

    def _strays(self) -> list[psutil.Process]:
        """What runs in the project and is no descendant of ours, so has lost its parent."""
        found = []
        for process in psutil.process_iter(["cwd"]):
            inside = Path(process.info["cwd"] or "/").is_relative_to(self.folder)
            with suppress(psutil.NoSuchProcess):
                if inside and psutil.Process() not in process.parents():
                    found.append(process)
        return found

    def _count_orphans(self) -> None:
        wait_until(lambda: not self._strays(), ORPHAN_SECONDS)
        for orphan in self._strays():
            self.counts["orphans"] += 1
            with suppress(psutil.NoSuchProcess):
                orphan.kill()

    def _note_what_is_published(self) -> None:
        with suppress(FileNotFoundError):
            if state := states.decode((self.study / "state.json").read_bytes()):
                self.published.update(self._feed_now()[: state["offset"]].splitlines())
        self.draws.update(path.read_bytes() for path in self.study.root.glob("runs/*/units.json"))

    def tear(self) -> None:
        """Leave part of a change of phase, as a failing disk might. SIGKILL alone tears nothing."""
        lock = Lock.of_project(Git(self.study.root))
        while not lock.try_acquire():
            time.sleep(0.01)
        Journal(Git(self.study.root)).restore(Feed(self.feed))
        record = Record(self.study.root)
        with record.rehearsal() as tx:
            for kind in (PhaseExited, PhaseEntered):
                tx.emit(TORN, kind(from_=tx.state["phase"], to="decide"))
        whole = b"".join(line + b"\n" for line in tx.lines)
        cut = self.random.choice([len(tx.lines[0]) + 1, self.random.randrange(1, len(whole))])
        record.feed.append(whole[:cut], record.feed.size())
        if self.random.random() < 0.3:
            os.truncate(self.study / "state.json", self.random.randrange(200))
        lock.release()
        self.counts["torn writes"] += 1

    def _is_over(self) -> bool:
        return b'"type":"project.concluded"' in self._feed_now()

    def endure(self, faults: int, writer_count: int) -> None:
        writers = [self.start_writer() for _ in range(writer_count)]
        kinds = (self.kills, self.kills, self.full_disks, self.git_commands)
        driver, refusals = fork(self.drive), 0
        while self.counts["faults"] < faults and refusals < 3 and not self._is_over():
            if not self._let_it_work(driver):
                driver, refusals = fork(self.drive), refusals + 1
                continue
            self._note_what_is_published()
            fault = self.pauses if self.random.random() < 0.15 else self.random.choice(kinds)
            self.counts.update(["faults", fault.__name__.replace("_", " ")])
            fault(driver)
            refusals = 0
            if writers and self.random.random() < 0.2:
                writers[0].kill()
                writers.pop(0).join()
                writers.append(self.start_writer())
                self.counts["writer kills"] += 1
        driver.join()
        fork(self.drive).join()
        (self.folder / "finished").touch()
        for writer in writers:
            writer.join()

    def check(self) -> None:
        self._note_what_is_published()
        counts, study = self.counts, self.study
        lines = self.feed.read_bytes().splitlines()
        events = [json.loads(line) for line in lines]
        (self.folder / "acknowledged").touch()
        acknowledged = (self.folder / "acknowledged").read_text().split()
        notes = Counter(e["msg"] for e in events if (e["type"], e["by"]) == ("note", "owner"))
        done = (event["data"] for event in events if event["type"] == "trial.done")
        units = Counter((d["arm"], d["purpose"], d["seed"]) for d in done if d["status"] == "ok")
        seals = sum(event["type"] == "run.sealed" for event in events)
        counts["projects"] += 1
        counts["events"] += len(events)
        counts["acknowledged `lab log` calls"] += len(acknowledged)
        counts["trials interrupted"] += sum(b'"interrupted":true' in line for line in lines)
        counts["events lost"] += len(self.published - set(lines)) + len({*acknowledged} - {*notes})
        counts["events repeated"] += notes.total() - len(notes)
        counts["half transitions"] += sum(
            event["msg"] == TORN or _FOLLOWERS[event["type"]] != after.get("type")
            for event, after in zip_longest(events, events[1:], fillvalue={})
            if event["type"] in _FOLLOWERS
        )
        counts["units counted twice"] += units.total() - len(units)
        counts["seals drawn twice"] += max(seals, len(self.draws), 1) - 1
        counts["temporary folders left"] += len(list((self.disk / "tmp").iterdir()))
        counts["projects not concluded"] += not study.events("project.concluded")
        codes = [each.lab("verify", code=None).code for each in (study, study.clone())]
        counts["projects failing `lab verify`"] += any(codes)
        if study.events("run.done"):
            counts["verdicts unlike the undisturbed run's"] += _claims(study) != self._undisturbed()

    def _undisturbed(self) -> object:
        twin = self.study.clone("twin")
        drawn = twin.git("log", "--format=%H", "--first-parent", "--", "runs/r001/units.json")
        twin.git("reset", "--quiet", "--hard", drawn.split()[-1])
        twin.lab("loop")
        return _claims(twin)


def _claims(study: Study) -> object:
    return study.results()["H1"]["claims"]


def _git(folder: Path, *arguments: str) -> None:
    owner = ("-c", "user.name=Owner", "-c", "user.email=owner@example.invalid")
    subprocess.run(["git", *owner, *arguments], cwd=folder, capture_output=True, check=False)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--faults", "--kills", type=int, default=500)
    parser.add_argument("--writers", type=int, default=8)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="leave projects and logs here")
    args = parser.parse_args()
    if not os.environ.get(_IN_NAMESPACE):  # where it may mount a small disk, and fill it
        argv = ["unshare", "--map-root-user", "--mount", sys.executable, *sys.argv]
        os.execvpe("unshare", argv, {**os.environ, _IN_NAMESPACE: "1"})
    for module in (
        "driver.entrance",
        "driver.command",
        "driver.broker",
        "machine.running.recovery",
    ):
        import_module(f"nightlab.{module}")
    counts: Counter[str] = Counter()
    random = Random(args.seed)
    with tempfile.TemporaryDirectory(prefix="sweep-") as scratch:
        while counts["faults"] < args.faults and not any(counts[name] for name in FAULTS):
            project = Project(Path(args.keep or scratch, str(counts["projects"])), random, counts)
            project.endure(args.faults, args.writers)
            project.check()
            if args.keep:
                shutil.copytree(project.study.root, project.folder / "study", symlinks=True)
            subprocess.run(["umount", "--lazy", project.disk], check=True)
            print(f"{counts['faults']} of {args.faults} faults", file=sys.stderr)
    done = [name for name in counts if name not in FAULTS]
    rows = (f"| {name} | {counts[name]} |" for name in (*done, *FAULTS))
    print("| What | Count |", "|---|---|", *rows, sep="\n")
    return int(any(counts[name] for name in FAULTS))


if __name__ == "__main__":
    sys.exit(main())
