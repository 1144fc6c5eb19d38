"""lab tasks generate | import | calibrate | list | review"""

import argparse
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path

from rich import progress
from rich.console import Console

from nightlab.commands import run
from nightlab.commands.call import Call, printable, table
from nightlab.commands.parser import Parser, positive
from nightlab.contract.errors import LabError
from nightlab.contract.events.trials import TrialResult
from nightlab.experiments.repair import listings, review
from nightlab.experiments.repair.calibration import Calibration, calibratable
from nightlab.experiments.repair.events import TasksGenerated
from nightlab.experiments.repair.imported.running import TaskRunner, Toolchain
from nightlab.experiments.repair.imported.store import ImportedPool
from nightlab.experiments.repair.pool import generate as generator
from nightlab.experiments.repair.pool import sources
from nightlab.experiments.repair.pool.store import Pool
from nightlab.machine.running import jobs
from nightlab.machine.study import current

_PLAIN_LINE_EVERY = 10


def _parser(parser: Parser) -> None:
    verb = parser.verbs()
    _generate_parser(verb("generate", "Plant bugs in repositories, and freeze those admitted"))
    _import_parser(verb("import", "Make a pool from your own tasks"))
    calibrating = verb(
        "calibrate", "Screen a pool for tasks that are neither too easy nor too hard"
    )
    calibrating.does(calibrate, "hosting", json=True, right="owning").add_argument(
        "experiments", nargs="*", metavar="EXP", help="default: every repair experiment"
    )
    listing = verb("list", "List the project's pools of tasks")
    listing.does(list_pools, "reading", json=True, right="reading")
    reviewing = verb("review", "List the tasks on which the arms disagree, or show one trial")
    add = reviewing.does(review_tasks, "reading", json=True, right="owning").add_argument
    add("trial", nargs="?", metavar="TRIAL", help="show its task, conversation, diff and tests")
    add("--page", action="store_true", help="write it as a page, in the pool")


def _generate_parser(parser: Parser) -> None:
    add = parser.does(generate, "hosting", json=True, right="owning").add_argument
    add("sources", nargs="+", metavar="SOURCE", help="a folder, an sdist, or a git URL[#REVISION]")
    add("--pool", required=True, metavar="DIR", help="a folder outside the project")
    add("--count", type=positive, default=100, metavar="N", help="tasks to admit (default 100)")
    add("--seed", type=int, metavar="N", help="the master seed (default: one that none can guess)")
    add("--python", default="python", help="has pytest and the dependencies (default: python)")
    add("--compound", type=_share, default=generator.COMPOUND, metavar="SHARE",
        help="the share of draws with two mutations (default %(default)s)")  # fmt: skip
    add("--deselect", action="append", default=[], metavar="PREFIX",
        help="leave out the tests whose ids start so; may be repeated")  # fmt: skip
    add("--jobs", type=positive, metavar="N", help="suites run at once (default: one per core)")


def _import_parser(parser: Parser) -> None:
    add = parser.does(import_tasks, "hosting", json=True, right="owning").add_argument
    add("source", metavar="SOURCE", help="task folders, SWE-bench's JSON Lines, or a repository")
    add("--pool", required=True, metavar="DIR", help="a folder outside the project")
    add("--test", metavar="COMMAND", help="runs the tests; {tests} stands for a task's own")
    add("--visible", metavar="COMMAND", help="runs the tests that a loop may show an agent")
    add("--clones", metavar="DIR", help="for SWE-bench: the folder that holds the repositories")
    add("--link", action="append", default=[], metavar="DIR",
        help="dependencies, such as node_modules, for each workspace; may be repeated")  # fmt: skip
    add("--count", type=positive, metavar="N", help="tasks to admit at most")


def _share(text: str) -> float:
    if not (text.replace(".", "", 1).isdecimal() and float(text) <= 1):
        raise argparse.ArgumentTypeError(f"`{text}` is not a number from 0 to 1")
    return float(text)


def _path(call: Call, name: str) -> Path:
    return (call.cwd / os.path.expanduser(name)).resolve()


def _new_pool(call: Call, sources: list[str]) -> Path:
    if call.forwarded:
        raise LabError("Cannot make a pool while another `lab` is at work. Run `lab stop` first.")
    pool, *places = (_path(call, each) for each in (call.args.pool, *sources))
    # Agents read the project, and a workspace is a copy of a source.
    if any(pool.is_relative_to(folder) for folder in (call.lab.root.resolve(), *places)):
        raise LabError(
            "would hold the answers inside the project or a source. Name a folder outside them "
            "with `--pool`.",
            pool,
        )
    return pool


def _request(call: Call) -> generator.PoolRequest:
    lab, args, pool = call.lab, call.args, _new_pool(call, call.args.sources)
    in_an_image = lab.host.isolation.trials.name == "docker"
    return generator.PoolRequest(
        python=args.python if in_an_image else generator.interpreter(args.python),
        sources=[sources.fetch(source, call.cwd) for source in args.sources],
        pool=pool,
        count=args.count,
        seed=args.seed,
        compound=args.compound,
        deselect=args.deselect,
        jobs=args.jobs or os.cpu_count() or 1,
    )


def generate(call: Call) -> None:
    lab, request = call.lab, _request(call)
    with _progress(call, request.count) as (say, on_verdict):
        earlier = partial(listings.earlier_tasks, lab.record)
        surroundings = generator.Surroundings(
            lab.host.isolation.trials, earlier, say, on_verdict, lab.host.stopping
        )
        frozen = generator.generate(request, surroundings)
    short = (
        f"These sources give {len(frozen.tasks)} tasks, not {request.count}. More need more code."
    )
    _register(call, frozen, short if len(frozen.tasks) < request.count else None)


def import_tasks(call: Call) -> None:
    # These bring GitPython, which is slow to import.
    from nightlab.experiments.repair.imported.admission import Importer
    from nightlab.experiments.repair.imported.reading import TaskSource

    lab, args, pool = call.lab, call.args, _new_pool(call, [call.args.source])
    clones = _path(call, args.clones) if args.clones else None
    source = TaskSource(_path(call, args.source), args.test, args.visible, clones)
    listed, links = source.tasks(), [_path(call, each) for each in args.link]
    if missing := next((each for each in links if not each.is_dir()), None):
        raise LabError("is no folder, so `--link` cannot give it.", missing)
    places = [each for each in (source.path, clones) if each]
    for link in links:
        if any(each.is_relative_to(link) for each in (pool, lab.root.resolve(), *places)):
            raise LabError("holds the answers or the project. Link a folder within it.", link)
    toolchain = Toolchain(
        "" if lab.host.isolation.trials.name == "docker" else os.environ.get("PATH", ""),
        tuple(map(str, links)),
        tuple(str(each) for each in places if not lab.root.resolve().is_relative_to(each)),
    )
    runner = TaskRunner(
        toolchain, pool, lab.host.isolation.trials,
        lambda _: "The lab was told to." if lab.host.stopping.is_set() else None,
    )  # fmt: skip
    frozen = Importer(runner, lambda text: call.err(f"{text}\n")).fill(listed, args.count)
    warning = "If these tasks are public, they may be in a model's training data."
    if any(each.is_relative_to(lab.root.resolve()) for each in places):
        warning += " Their source is in the project, where its agents can read the answers."
    _register(call, frozen, warning)


def _register(call: Call, pool: Pool | ImportedPool, warning: str | None) -> None:
    if (made := listings.recorded(call.lab.record, pool.digest)) is None:
        with call.lab.transaction() as tx:
            made = listings.register(tx, pool)
    reasons = "".join(f"\n  {times} {name}" for name, times in made.rejections.items())
    call.report(made, f"{made.event['msg']}: pool {made.pool[:12]}, in {pool.folder}.{reasons}")
    if warning:
        call.warn(warning)
    call.next_step("", "Run `lab check`, and then `./loop.sh`.")


@contextmanager
def _progress(
    call: Call, count: int
) -> Iterator[tuple[Callable[[str], None], Callable[[int, int], None]]]:
    live = sys.stderr.isatty()
    columns = (*progress.Progress.get_default_columns(), progress.MofNCompleteColumn())
    bar = progress.Progress(*columns, console=Console(stderr=True), transient=True)
    admitting = bar.add_task("Admitted", total=count)

    def say(text: str) -> None:
        (sys.stderr.write if live else call.err)(f"{printable(text)}\n")

    def on_verdict(admitted: int, tried: int) -> None:
        bar.update(admitting, completed=admitted)
        if not live and tried % _PLAIN_LINE_EVERY == 0:
            say(f"{admitted} of {count} admitted, {tried} tried.")

    with bar if live else nullcontext():
        yield say, on_verdict


def calibrate(call: Call) -> None:
    lab = call.lab
    plan = current.plan(lab.record)
    experiments = calibratable([*map(plan.get, call.args.experiments)] or plan.experiments)
    for each in experiments:
        if each.screen:
            call.err(f"{each.id}: {each.screen.words()}\n")
    jobs.request(lab, "calibration", [each.id for each in experiments])
    if call.forwarded:
        call.report({"waiting": True}, "The loop will calibrate once no session is alive.")
        return
    run.run_here(call)
    found = {each.id: Calibration(each, lab.record) for each in experiments}
    counts = {name: each.counts for name, each in found.items()}
    rows = [(name, *each.values()) for name, each in counts.items()]
    document = {name: {**counts[name], "warnings": each.warnings} for name, each in found.items()}
    call.report(document, table(("EXP", *map(str.upper, counts[experiments[0].id])), rows))
    for name, calibration in found.items():
        for warning in calibration.warnings:
            call.warn(f"{name}: {warning}")
    call.next_step("", "Run `./loop.sh`.")


def list_pools(call: Call) -> None:
    record = call.lab.record
    pools, rows = [], []
    for each in record.milestones(TasksGenerated):
        made, listed = each.event["ts"], listings.listed(record, each)
        origins = ", ".join(sorted({task["repository"] for task in listed}))
        pools.append({**each.event["data"], "made": made, "tasks": listed})
        rows.append((each.pool[:12], made, len(listed), sum(each.rejections.values()), origins))
    header = ("POOL", "MADE", "TASKS", "REJECTED", "FROM")
    none = "There is no pool yet. Make one with `lab tasks generate` or `import`."
    call.report(pools, table(header, rows) if rows else none)


def review_tasks(call: Call) -> None:
    record = call.lab.record
    plans = (current.plan_of(record, each) for each in current.plans(record))
    found = review.TaskReview(record, [each for plan in plans for each in plan.experiments])
    tasks, trial = found.disagreements(), call.args.trial and found.trial(call.args.trial)
    if call.args.page:
        path = found.write_page(tasks, trial)
        call.report({"page": str(path)}, f"Open {path.as_uri()}")
    elif trial:
        account = found.account(trial)
        parts = (f"## {heading}\n{text.strip()}" for heading, text in account.items())
        call.report(account, "\n\n".join([review.title(trial), *parts]))
    else:
        header = ("exp", "task", "arm", "solved", "trial")
        rows = [
            (task.experiment, found.name_of(task.task), arm, task.solved(arm),
             min(ran, key=_was_solved).trial)
            for task in tasks
            for arm, ran in task.trials.items()
        ]  # fmt: skip
        text = table([*map(str.upper, header)], rows) if rows else "The arms disagree on no task."
        call.report([dict(zip(header, row, strict=True)) for row in rows], text)
        call.next_step("", "`lab tasks review TRIAL` shows one, and `--page` shows them all.")


def _was_solved(trial: TrialResult) -> float:
    return trial.scores["repaired"]


PARSERS = {"tasks": _parser}
