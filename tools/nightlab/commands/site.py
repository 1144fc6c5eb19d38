"""lab site"""

import os
import re
from argparse import ArgumentTypeError
from collections.abc import Callable
from functools import partial
from pathlib import Path

from nightlab.commands.call import Call
from nightlab.commands.parser import Parser
from nightlab.contract import layout
from nightlab.contract.errors import LabError
from nightlab.contract.events.runs import FindingsRevised, RunDone, RunSealed
from nightlab.contract.manifest import manifest
from nightlab.experiments import registry
from nightlab.judge.budget import PROJECT_BUDGET, spent
from nightlab.machine.analysis.todays_rules import weaker
from nightlab.machine.budget import budgets, spend
from nightlab.machine.study import current
from nightlab.machine.study.lab import Lab
from nightlab.record import files, state, strict_json
from nightlab.record.strict_json import Json
from nightlab.report import html, sections
from nightlab.report.site import assets, feed, rss

OVERVIEW = "overview.json"
_RESULTS = (RunDone, FindingsRevised)
_SPEND = {
    "cost_usd": "Money",
    "seconds": "Sessions and trials",
    "gpu_hours": "GPU time",
    "unpriced_tokens": "Unpriced tokens",
    "trials": "Trials",
}
_BESIDE_A_NEW_SITE = ("CNAME", "README.md")


def _parser(parser: Parser) -> None:
    parser.does(site, "reading")
    parser.add_argument("dir", metavar="DIR", help="a new folder, or one that holds this site")
    parser.add_argument("--url", type=_url, help="where it will be published, for the RSS feed")


def _url(text: str) -> str:
    if not re.fullmatch(r"https?://[^\s/]\S*", text):
        raise ArgumentTypeError("must start with http:// or https://")
    return text


def _spend(lab: Lab) -> list[Json]:
    used, caps = spend.totals(lab), budgets.caps(lab)
    return [
        {
            "name": name,
            "used": budgets.amount(key, used[key]),
            "cap": budgets.amount(key, caps[key]) if key in caps else None,
            "share": used[key] / caps[key] if key in caps else None,
        }
        for key, name in _SPEND.items()
        if used[key] or key in caps or key == "cost_usd"
    ]


def _live_version(lab: Lab) -> str | None:
    """It changes whenever live.html does. None if that is empty."""
    record = lab.record
    if not (shown := [each for each in sections.every() if each.latest_run(record)]):
        return None
    last = record.last_in_run(*(kind for each in shown for kind in each.events))
    return f"{last.seq if last else 0} {len(record.milestones(*_RESULTS))}"


def _overview(lab: Lab) -> Json:
    """What the page could not learn from the end of a long feed."""
    protocol = current.protocol(lab.record)
    seals = len(lab.record.milestones(RunSealed))
    return {
        "title": protocol.front.title,
        "hypotheses": [
            {"id": each.id, "statement": each.statement, "criterion": each.criterion}
            for each in protocol.hypotheses.values()
        ],
        "results": [each.event for each in lab.record.milestones(*_RESULTS)],
        "milestones": sum(map(len, lab.memory["milestones"].values())),  # each may alter the report
        "live": _live_version(lab),
        "spend": _spend(lab),
        "error_budget": {"total": PROJECT_BUDGET, "spent": spent(seals), "seals": seals},
    }


def public_files(lab: Lab, url: str) -> dict[str, Callable[[], bytes]]:
    """All that is public beside the feed and the page. Each is made from the record on demand."""
    record = lab.record
    plans = current.plans(record)
    return {
        **{each.file: partial(record.read, each) for each in record.milestones(*_RESULTS)},
        **({layout.PLAN: partial(record.read, plans[-1])} if plans else {}),
        layout.MANIFEST: lambda: strict_json.pretty(manifest(registry.event_kinds())).encode(),
        OVERVIEW: lambda: strict_json.line(_overview(lab)),
        "report.html": lambda: html.page(record, weaker(record)).encode(),
        "report-body.html": lambda: html.body(record, weaker(record)).encode(),
        "live.html": lambda: html.live(record).encode(),
        "css/report.css": lambda: html.stylesheet().encode(),
        "rss.xml": lambda: rss.feed(
            current.protocol(record).front.title,
            url,
            [e.event for e in record.milestones(*rss.NEWS)],
        ),
        layout.STATE: lambda: state.encode(record.state),
    }


def _require_room(folder: Path, name: str) -> None:
    if folder.exists() and not folder.is_dir():
        raise LabError("is a file. Name a folder.", name)
    own = folder.is_dir() and (folder / OVERVIEW).is_file()
    others = (each.name for each in folder.glob("[!.]*") if each.name not in _BESIDE_A_NEW_SITE)
    if (folder / layout.PROTOCOL).exists() or (not own and any(others)):
        raise LabError("holds other files, which the site could replace. Name a new folder.", name)


def site(call: Call) -> None:
    lab, name = call.lab, call.args.dir
    folder = (call.cwd / os.path.expanduser(name)).resolve()
    if folder.is_relative_to(lab.root):
        if layout.within(str(folder.relative_to(lab.root)), (*layout.RECORD, *layout.CONTROLS)):
            raise LabError("is the lab's own. Name a folder outside the project.", name)
        if lab.memory["session"]:
            raise LabError(
                "is in the project, where the audit would take it for the running session's work. "
                "Name a folder outside.",
                name,
            )
    _require_room(folder, name)
    made = {path: make() for path, make in public_files(lab, call.args.url or ".").items()}
    events = b"".join(feed.blocks(lab.record))
    # The overview marks the folder as a site. state.json goes last, since it announces the rest.
    first = {OVERVIEW: made[OVERVIEW], ".nojekyll": b"", layout.EVENTS: events}
    for path, content in (first | assets.read() | made).items():
        files.replace(folder / path, content, durable=False)
    call.print(f"Wrote the site to {folder}")
    call.next_step("", "Publish that folder on any static host. `lab serve` shows the same here.")


PARSERS = {"site": _parser}
