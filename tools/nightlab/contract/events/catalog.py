"""Every kind of event but those that a type of experiment brings."""

from nightlab.contract.events import Event, gates, logged, project, runs, sessions, trials
from nightlab.contract.events.base import EventData

KINDS: dict[str, type[EventData]] = {
    each.TYPE: each
    for module in (project, gates, sessions, runs, trials, logged)
    for each in vars(module).values()
    if isinstance(each, type) and issubclass(each, EventData) and "TYPE" in vars(each)
}


def typed(event: Event) -> EventData | None:
    return KINDS[event["type"]].of(event) if event["type"] in KINDS else None
