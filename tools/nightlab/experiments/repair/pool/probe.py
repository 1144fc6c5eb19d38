"""Runs pytest inside the sandbox, and reports on each test. It needs only Python 3.8, pytest 7.

The lab never imports this. It is a script for the pool's interpreter, which reads its order from
standard input and writes JSON lines to standard output. All else goes to standard error.
"""

from __future__ import annotations

import inspect
import json
import os
import signal
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any

import pytest  # before the tree is on the path, so that nothing in it can stand in

ORDER = json.load(sys.stdin)
ROOT = os.getcwd()
IMPORT_ROOTS = [os.path.join(ROOT, "src"), ROOT]
REPORTS = os.fdopen(os.dup(1), "w", buffering=1)
EXPLAINED_FAILURES = 3
ID = pytest.StashKey[str]()


def say(kind: str, **facts: object) -> None:
    REPORTS.write(json.dumps({"kind": kind, **facts}) + "\n")


class OnlyFromTheTree:
    """Without this, deleting a package would let an installed copy pass its tests."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in ORDER["packages"]:
            return None
        if spec := PathFinder.find_spec(name, IMPORT_ROOTS):
            return spec
        raise ModuleNotFoundError(f"No module named {name!r}", name=name)


class OutcomeReporter:
    def __init__(self, wanted: list[str] | None) -> None:
        self.wanted = None if wanted is None else set(wanted)
        self.outcomes: set[str] = set()
        self.failure = ""
        self.failures = 0
        self.cases: Counter[str] = Counter()

    def pytest_load_initial_conftests(self, early_config: pytest.Config, args: list[str]) -> None:
        for plugin, switch_off in (("xdist", "-n0"), ("pytest_cov", "--no-cov")):
            if early_config.pluginmanager.hasplugin(plugin):
                args.append(switch_off)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            say(
                "uncollected",
                id=report.nodeid,
                text=f"ERROR {report.nodeid}\n{report.longreprtext}",
            )

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        """A case goes by its number, since its parameters may hold the date or an address."""
        path, _, name = item.nodeid.partition("::")
        function = f"{path}::{name.partition('[')[0]}"
        self.cases[function] += 1
        item.stash[ID] = f"{function}[#{self.cases[function]}]" if "[" in name else function

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        # A doctest lies in the source, where a repair could rewrite it.
        functions = (item for item in items if isinstance(item, pytest.Function))
        items[:] = [f for f in functions if self.wanted is None or f.stash[ID] in self.wanted]

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Function) -> Iterator[None]:
        self.outcomes, self.failure, began = set(), "", time.process_time()
        if self.failures >= EXPLAINED_FAILURES:
            item.config.option.tbstyle = "native"  # many times quicker
        say("began", id=item.stash[ID])
        # Processor time does not depend on the load, and this signal ends even a loop in C.
        signal.setitimer(signal.ITIMER_PROF, ORDER["cpu_per_test"])
        yield
        signal.setitimer(signal.ITIMER_PROF, 0)
        outcome = next((o for o in ("failed", "skipped", "called") if o in self.outcomes), "failed")
        self.failures += outcome == "failed"
        say(
            "ended",
            id=item.stash[ID],
            outcome="passed" if outcome == "called" else outcome,
            text=self.failure and f"FAILED {item.nodeid}\n{self.failure}",
            cpu=time.process_time() - began,
            definition=definition(item),
        )

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self.outcomes.add("called" if report.passed and report.when == "call" else report.outcome)
        if report.failed:
            self.failure = self.failure or report.longreprtext[-20_000:]


def definition(item: pytest.Function) -> str:
    """The file and the name of its `def`, which inherited and parametrised tests share."""
    code = getattr(inspect.unwrap(item.function), "__code__", None)
    return f"{os.path.relpath(code.co_filename, ROOT)}::{code.co_name}" if code else ""


class Tracer:
    """Finds the lines that each test runs."""

    def __init__(self, paths: list[str]) -> None:
        self.paths = {os.path.join(ROOT, path): path for path in paths}
        self.lines: dict[str, set[int]] = {}

    def trace(self, frame: Any, event: str, _: object) -> Any:
        path = self.paths.get(frame.f_code.co_filename)
        if path and event == "line":
            self.lines.setdefault(path, set()).add(frame.f_lineno)
        return self.trace if path else None

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Iterator[None]:
        self.lines = {}
        threading.settrace(self.trace)
        sys.settrace(self.trace)
        yield
        sys.settrace(None)
        say("covered", id=item.stash[ID], lines={p: sorted(n) for p, n in list(self.lines.items())})


def run_pytest(wanted: list[str] | None) -> None:
    style = ["--tb=short"] if ORDER["explain"] else ["--tb=native", "--assert=plain"]
    arguments = [
        *("--rootdir=.", "-p", "no:cacheprovider", "-p", "no:randomly", "--maxfail=0"),
        *("--continue-on-collection-errors", "--color=no", "--no-summary", "-qq", *style),
        *dict.fromkeys(f"./{test.partition('::')[0]}" for test in wanted or ()),
    ]
    tracers = [Tracer(ORDER["trace"])] if ORDER["trace"] else []
    say("finished", code=int(pytest.main(arguments, [OutcomeReporter(wanted), *tracers])))


def run_round(wanted: list[str] | None) -> None:
    """In a process of its own, which shares nothing with other rounds but pytest's import."""
    say("round")
    if child := os.fork():
        status = os.waitpid(child, 0)[1]
        if os.WIFSIGNALED(status) and os.WTERMSIG(status) == signal.SIGPROF:
            say("hung")
        return
    try:
        run_pytest(wanted)
        sys.stdout.flush()
    finally:
        os._exit(0)


def main() -> None:
    os.dup2(2, 1)
    home = os.path.join(os.path.dirname(ROOT), "home")
    os.environ.update(HOME=home, TMPDIR=home, PYTHONPATH=os.pathsep.join(IMPORT_ROOTS))
    sys.path[:0] = IMPORT_ROOTS
    sys.meta_path.insert(0, OnlyFromTheTree())
    say("ready", root=ROOT)
    for wanted in ORDER["rounds"]:
        run_round(wanted)


if __name__ == "__main__":
    main()
