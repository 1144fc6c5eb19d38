"""A large project, grown by one real driver, and what it costs to check.

Usage: tools/.venv/bin/python benchmarks/speed/large.py FOLDER [TRIALS [EVENTS [RUNS]]]
"""

import os
import resource
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import psutil

from nightlab.commands import parser
from nightlab.commands.call import Call
from nightlab.contract import layout
from nightlab.contract.events.logged import MetricLogged, Noted
from nightlab.driver import entrance
from nightlab.driver.groups import GROUPS
from nightlab.record.feed import Feed
from nightlab.record.git import Git
from nightlab.record.store import Record

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))
from support.study import LAB, Study, experiment, protocol

TRIALS_A_UNIT = 4  # two arms, in a first stage and in its replication
NO_OP_ARMS = {
    "control": 'echo "score: 0.5$((LAB_SEED % 997))"',
    "treatment": 'echo "score: 0.9$((LAB_SEED % 991))"',
}
DECIDE = """\
next=proposals/rev$(($(lab state get run) + 1)).md
if [ -e "$next" ]
then lab decide revise "@$next" --reason "The next hypothesis."
else lab gate request --type question --question "Is that enough?"
fi"""
MB = 1e6
_SAMPLE_SECONDS = 0.5
_NOTES_A_BATCH = 400


class Sample(NamedTuple):
    trials: int
    seconds: float
    cpu_seconds: float
    """Of the driver and of all its children that have ended."""
    rss_mb: float


class Cost(NamedTuple):
    cpu_seconds: float
    seconds: float
    peak_mb: float


@dataclass(frozen=True)
class Growth:
    trials: int
    events: int
    runs: int
    samples: list[Sample]
    peak_rss_mb: float
    """Of the driver alone, as the kernel kept count."""
    seconds_per_trial: list[float]
    """In each tenth of the trials, with its share of the sessions, seals and analyses."""
    cpu_seconds_per_trial: list[float]
    tree_mb: float
    feed_mb: float
    git_mb: float
    """As the lab left it, with its own packing."""
    git_peak_mb: float
    """The most that it held at a sample, before such a packing."""
    git_packed_mb: float
    """After `git gc`."""
    verify: dict[int, Cost]
    """By the number of trials that the project held."""


def _revision(number: int, units: int, work: str) -> str:
    """Each revision adds a hypothesis. Its GO replicates, so the next run leaves it out."""
    every, arms = range(1, number + 1), {arm: work + echo for arm, echo in NO_OP_ARMS.items()}
    experiments = [experiment(each, arms=arms, units=units, looks=False) for each in every]
    return protocol(experiments, revision=number, accept=["self-reported"])


def lay_out(folder: Path, units: int, runs: int = 1, *, work: str = "") -> Study:
    """A new project, whose runs each seal `TRIALS_A_UNIT * units` trials: `work`, then an echo."""
    study = Study(folder)
    study.write(layout.PROTOCOL, _revision(1, units, work))
    for number in range(2, runs + 1):
        study.write(f"proposals/rev{number}.md", _revision(number, units, work))
    study.agent(decide=DECIDE)
    study.conf(max_iterations=10 * runs)
    return study


def seal_another(folder: Path, units: int, *, work: str = "") -> None:
    """Take a grown project to a new seal, whose trials `lab run sealed` then runs."""
    study = Study(folder, make=False)
    study.write("drafts/next.md", _revision(study.state["revision"] + 1, units, work))
    study.lab("decide", "revise", "@drafts/next.md", "--reason", "The next hypothesis.")
    study.walk_to("execute")


def _take_notes(record: Record, trials: int, events: int, done: threading.Event) -> None:
    """Keep the feed at its share of the events, as a thread of the driver's broker would."""
    counter = _TrialCounter(record.root)
    while not done.wait(_SAMPLE_SECONDS):
        while events * min(counter.count() / trials, 1) - record.state["seq"] >= _NOTES_A_BATCH:
            _add_notes(record, _NOTES_A_BATCH)
    _add_notes(record, events - record.state["seq"])


def _add_notes(record: Record, count: int) -> None:
    with record.transaction("owner", batched=True) as tx:
        for step in range(count):
            if step % 4:
                tx.emit(
                    f"Step {step}", MetricLogged.from_json({"step": step, "loss": 1 / (step + 1)})
                )
            else:
                tx.emit(f"At step {step} the loss still falls, and nothing looks wrong.", Noted())


def _drive(folder: Path, trials: int, events: int) -> int | None:
    """`lab loop`. A driver is the only writer, so the notes must be written in its process."""
    args, done = parser.parse(["loop"], GROUPS), threading.Event()
    loop = args.handler

    def loop_with_notes(call: Call) -> int:
        notes = threading.Thread(target=_take_notes, args=(call.lab.record, trials, events, done))
        notes.start()
        try:
            return int(loop(call))
        finally:
            done.set()
            notes.join()

    args.handler = loop_with_notes
    say = partial(print, end="")  # the loop replaces sys.stdout
    call = Call("owner", folder, [], out=say, err=say, read=lambda _: b"")
    call.args = args
    call.root = folder
    code = entrance.enter(call)
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / MB)  # the log's last word
    return code


class _TrialCounter:
    def __init__(self, root: Path) -> None:
        self._feed, self._offset, self._trials = Feed(root / layout.EVENTS), 0, 0

    def count(self) -> int:
        for line in self._feed.lines(self._offset):
            self._offset += len(line) + 1
            self._trials += b'"type":"trial.done"' in line
        return self._trials


def _watch(driver: psutil.Popen, folder: Path) -> Iterator[tuple[Sample, float]]:
    """Samples of the driver, each with the size of git's objects."""
    counter, start, git_mb, sized_at = _TrialCounter(folder), time.monotonic(), 0.0, 0
    while driver.poll() is None:
        trials, cpu, rss = counter.count(), sum(driver.cpu_times()[:4]), driver.memory_info().rss
        if trials >= sized_at + 100:
            git_mb, sized_at = _git_mb(folder), trials
        if rss:  # it has none once it has ended
            yield Sample(trials, time.monotonic() - start, cpu, rss / MB), git_mb
        time.sleep(_SAMPLE_SECONDS)


def _git_mb(folder: Path) -> float:
    counts = dict(line.split(": ") for line in Git(folder).text("count-objects", "-v").split("\n"))
    return (int(counts["size"]) + int(counts["size-pack"])) * 1024 / MB


def _tree_mb(folder: Path) -> float:
    return sum((folder / path).stat().st_size for path in Git(folder).paths("ls-files")) / MB


def _marks(samples: list[Sample]) -> list[Sample]:
    """The first sample, and the first after each run's last trial."""
    total = samples[-1].trials
    return [next(s for s in samples if s.trials >= total * n / 10) for n in range(11)]


def _per_trial(samples: list[Sample], clock: str) -> list[float]:
    return [
        (getattr(late, clock) - getattr(early, clock)) / max(late.trials - early.trials, 1)
        for early, late in pairwise(_marks(samples))
    ]


def grow(folder: Path, trials: int = 10_000, events: int = 100_000, runs: int = 10) -> Growth:
    """Have one driver do every run. The project is left in decide, with no gate open."""
    folder = folder.resolve()
    study = lay_out(folder, trials // runs // TRIALS_A_UNIT, runs)
    command = [sys.executable, __file__, "--drive", str(folder), str(trials), str(events)]
    with folder.with_suffix(".log").open("w") as log:
        driver = psutil.Popen(command, cwd=folder, stdout=log, stderr=log)
        samples, git_sizes = map(list, zip(*_watch(driver, folder), strict=True))
    if driver.returncode or (study.state["run"], study.state["phase"]) != (runs, "decide"):
        raise RuntimeError(f"The loop stopped early. See {log.name}")
    study.lab("gate", "resolve", "--approve")
    git_mb = _git_mb(folder)
    study.git("gc", "--quiet")
    return Growth(
        trials=samples[-1].trials,
        events=study.state["seq"],
        runs=runs,
        samples=samples,
        peak_rss_mb=float(folder.with_suffix(".log").read_text().split()[-1]),
        seconds_per_trial=_per_trial(samples, "seconds"),
        cpu_seconds_per_trial=_per_trial(samples, "cpu_seconds"),
        tree_mb=_tree_mb(folder),
        feed_mb=(folder / layout.EVENTS).stat().st_size / MB,
        git_mb=git_mb,
        git_peak_mb=max(git_mb, *git_sizes),
        git_packed_mb=_git_mb(folder),
        verify=dict(_verify_cost(folder, n, runs) for n in (runs // 5, runs // 2, runs) if n),
    )


def measure(folder: Path, *arguments: str) -> Cost:
    """What one `lab` command costs, with its children. It must succeed."""
    start = time.monotonic()
    with subprocess.Popen([*LAB, *arguments], cwd=folder, stdout=subprocess.DEVNULL) as lab:
        _, status, used = os.wait4(lab.pid, 0)
    if code := os.waitstatus_to_exitcode(status):
        raise subprocess.CalledProcessError(code, lab.args)
    return Cost(used.ru_utime + used.ru_stime, time.monotonic() - start, used.ru_maxrss * 1024 / MB)


def measure_verify(folder: Path) -> Cost:
    return measure(folder, "verify")


def _verify_cost(folder: Path, runs: int, of: int) -> tuple[int, Cost]:
    """In a clone of the project as it stood after so many runs. Also gives its trials."""
    git = Git(folder)
    commit = git.text("log", "-1", "--format=%H", "--", f"{layout.run(runs)}/results.json")
    with tempfile.TemporaryDirectory() as scratch:
        clone = Path(scratch)
        git.run("clone", "--quiet", "--no-checkout", ".", scratch)
        Git(clone).run("reset", "--quiet", "--hard", commit if runs < of else "HEAD")
        return _TrialCounter(clone).count(), measure_verify(clone)


def describe(growth: Growth) -> str:
    def row(values: Iterable[float]) -> str:
        return " ".join(f"{value:.0f}" for value in values)

    verified = (
        f"{cost.seconds:.1f} s and {cost.peak_mb:.0f} MB at {trials:,} trials"
        for trials, cost in growth.verify.items()
    )
    return f"""\
{growth.trials:,} trials and {growth.events:,} events, by one driver; runs: {growth.runs}
The driver, MB at each tenth: {row(mark.rss_mb for mark in _marks(growth.samples)[1:])}
The driver's peak: {growth.peak_rss_mb:.0f} MB
A trial, with its share of the sessions, seal, notes, commits and packing, ms in each tenth:
  by the clock: {row(1000 * each for each in growth.seconds_per_trial)}
  CPU: {row(1000 * each for each in growth.cpu_seconds_per_trial)}
`lab verify`: {"; ".join(verified)}
Committed files: {growth.tree_mb:.0f} MB, of which the feed is {growth.feed_mb:.0f} MB
Git's objects: {growth.git_mb:.0f} MB as the lab left them, {growth.git_peak_mb:.0f} MB at most, \
and {growth.git_packed_mb:.0f} MB after `git gc`"""


def main(arguments: list[str]) -> int | None:
    if arguments[0] == "--drive":
        return _drive(Path(arguments[1]), *map(int, arguments[2:]))
    print(describe(grow(Path(arguments[0]), *map(int, arguments[1:]))))
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
