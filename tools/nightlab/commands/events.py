"""lab log, lab events"""

import time
from collections.abc import Iterator
from itertools import chain, islice

from nightlab.commands.call import Call
from nightlab.commands.parser import Parser, positive
from nightlab.contract import layout
from nightlab.contract.clock import epoch
from nightlab.contract.errors import LabError, suggest
from nightlab.contract.events import FEED_CLASSES, METRIC_MIN_INTERVAL_SEC, MSG_MAX_CHARS, Event
from nightlab.contract.events.base import types_of
from nightlab.contract.events.logged import LOGGABLE, Logged, MetricLogged
from nightlab.record import files, strict_json
from nightlab.record.strict_json import Json
from nightlab.record.view import View

_FOLLOW_SECONDS = 0.2


def _log_parser(parser: Parser) -> None:
    parser.does(log, "writing", json=True)
    parser.add_argument("type", metavar="TYPE", help=", ".join(LOGGABLE))
    parser.add_argument("--msg", required=True, help=f"one line, cut at {MSG_MAX_CHARS} characters")
    parser.add_argument("--data", metavar="JSON", help="an object, or @file")
    parser.add_argument("--trial", metavar="ID", help="the trial that it concerns")


def _events_parser(parser: Parser) -> None:
    tail = parser.verbs()("tail", "Print the latest events").does(events_tail, "reading", json=True)
    tail.add_argument("-n", type=positive, default=20, help="how many (default 20)")
    tail.add_argument("--class", dest="feed_class", choices=FEED_CLASSES, help="only this class")
    tail.add_argument("-f", "--follow", action="store_true", help="go on until interrupted")


def add_event(call: Call, kind: type[Logged], msg: str, data: Json) -> Event | None:
    """Returns None for a metric that the throttle drops."""
    lab = call.lab
    last = lab.memory["last_metric"].get(str(lab.record.redactor.value(data.get("trial", ""))))
    if kind is MetricLogged and last and time.time() - epoch(last) < METRIC_MIN_INTERVAL_SEC:
        call.warn(f"Dropped: the feed takes one metric a trial every {METRIC_MIN_INTERVAL_SEC} s.")
        return None
    # A session's end commits what it has logged, so it need not wait for git each time.
    with lab.record.transaction(lab.by, batched=lab.host.session is not None) as tx:
        event = tx.emit(msg, kind.from_json(data)).event
    if len(" ".join(lab.record.redactor.text(msg).split())) > MSG_MAX_CHARS:
        call.warn(f"The message was cut to {MSG_MAX_CHARS} characters.")
    return event


def log(call: Call) -> None:
    args = call.args
    if args.type not in LOGGABLE:
        from nightlab.experiments.registry import event_kinds  # slow to import

        if args.type not in types_of(*event_kinds()):
            raise LabError(f"`{args.type}` is not an event type. {suggest(args.type, LOGGABLE)}")
        raise LabError(f"Only the lab writes `{args.type}`. You can log: {', '.join(LOGGABLE)}.")
    if not args.msg.strip():
        raise LabError("--msg is empty. Say in one line what happened.")
    data = call.json_object(args.data, "--data")
    if args.trial:
        data.setdefault("trial", args.trial)
    if event := add_event(call, LOGGABLE[args.type], args.msg, data):
        call.print(strict_json.line(event).decode())


def events_tail(call: Call) -> None:
    args, record = call.args, call.lab.record
    if args.follow and call.forwarded:
        raise LabError(
            "A session does not wait for events. Leave out --follow, or end the session."
        )

    def wanted(event: Event) -> bool:
        return args.feed_class is None or args.feed_class == _feed_class(event)

    latest = list(islice(filter(wanted, _newest_first(record)), args.n))[::-1]
    if not args.follow:
        call.report(latest, "\n".join(strict_json.line(event).decode() for event in latest))
        return
    for event in chain(latest, filter(wanted, _yet_to_come(record))):
        call.print(strict_json.line(event).decode())


def _feed_class(event: Event) -> str:
    from nightlab.contract.events.catalog import KINDS  # without `--class`, no kind is needed

    if event["type"] in KINDS:
        return KINDS[event["type"]].FEED
    from nightlab.experiments.registry import event_kinds

    return next((kind.FEED for kind in event_kinds() if event["type"] == kind.TYPE), "activity")


def _newest_first(record: View) -> Iterator[Event]:
    yield from record.events_backwards()
    yield from reversed(record.old_events())


def _yet_to_come(record: View) -> Iterator[Event]:
    """Whole commands that continue the chain, so never a torn tail that will be set aside."""
    offset, head = record.state["offset"], record.state["head"]
    while record.feed.holds(offset, head):
        for event, line in chain.from_iterable(record.feed.commands(offset, head)):
            offset, head = offset + len(line) + 1, files.sha256(line)
            yield event
        time.sleep(_FOLLOW_SECONDS)
    raise LabError(record.feed.why_not_held(), layout.EVENTS)


PARSERS = {"log": _log_parser, "events": _events_parser}
