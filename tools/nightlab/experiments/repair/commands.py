"""lab tasks generate | calibrate | list"""

import argparse
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial

from rich import progress
from rich.console import Console

from nightlab.commands import run
from nightlab.commands.call import Call, printable, table
from nightlab.commands.parser import Parser, positive
from nightlab.contract.errors import LabError
from nightlab.experiments.repair import listings
from nightlab.experiments.repair.calibration import Calibration, calibratable
from nightlab.experiments.repair.events import TasksGenerated
from nightlab.experiments.repair.pool import generate as generator
from nightlab.experiments.repair.pool import sources
from nightlab.machine.running import jobs
from nightlab.machine.study import current

_PLAIN_LINE_EVERY = 10


def _parser(parser: Parser) -> None:
    verb = parser.verbs()
    _generate_parser(verb("generate", "Plant bugs in repositories, and freeze those admitted"))
    calibrating = verb(
        "calibrate", "Screen a pool for tasks that are neither too easy nor too hard"
    )
    calibrating.does(calibrate, "hosting", json=True, right="owning").add_argument(
        "experiments", nargs="*", metavar="EXP", help="default: every repair experiment"
    )
    listing = verb("list", "List the project's pools of tasks")
    listing.does(list_pools, "reading", json=True, right="reading")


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


def _share(text: str) -> float:
    if not (text.replace(".", "", 1).isdecimal() and float(text) <= 1):
        raise argparse.ArgumentTypeError(f"`{text}` is not a number from 0 to 1")
    return float(text)


def _request(call: Call) -> generator.PoolRequest:
    lab, args = call.lab, call.args
    pool, *places = (
        (call.cwd / os.path.expanduser(p)).resolve() for p in (args.pool, *args.sources)
    )
    # Agents read the project, and a workspace is a copy of a source.
    if any(pool.is_relative_to(folder) for folder in (lab.root.resolve(), *places)):
        raise LabError(
            "would hold the answers inside the project or a source. Name a folder outside them "
            "with `--pool`.",
            pool,
        )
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
    if call.forwarded:
        raise LabError(
            "Cannot generate tasks while another `lab` is at work. Run `lab stop` first."
        )
    lab, request = call.lab, _request(call)
    pool, count = request.pool, request.count
    with _progress(call, count) as (say, on_verdict):
        earlier = partial(listings.earlier_tasks, lab.record)
        surroundings = generator.Surroundings(
            lab.host.isolation.trials, earlier, say, on_verdict, lab.host.stopping
        )
        frozen = generator.generate(request, surroundings)
    if (made := listings.recorded(lab.record, frozen.digest)) is None:
        with lab.transaction() as tx:
            made = listings.register(tx, frozen)
    reasons = "".join(f"\n  {times} {name}" for name, times in made.rejections.items())
    call.report(made, f"{made.event['msg']}: pool {made.pool[:12]}, in {pool}.{reasons}")
    if made.tasks < count:
        call.warn(f"These sources give {made.tasks} tasks, not {count}. More need more code.")
    call.next_step(
        "", "Run `lab plan set` and `lab tasks calibrate`, or leave both to `./loop.sh`."
    )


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
    none = "There is no pool yet. Make one with `lab tasks generate`."
    call.report(pools, table(header, rows) if rows else none)


PARSERS = {"tasks": _parser}
