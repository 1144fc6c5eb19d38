"""All that `lab log` writes, for any role. Other kinds are the lab's own account of what it did."""

from collections.abc import Mapping

from nightlab.contract.events.base import EventData


class Logged(EventData):
    """Anybody's JSON, so it has no fields. `from_json` makes one."""

    @property
    def content(self) -> Mapping[str, object]:
        return vars(self)


class Predicted(Logged, type="prediction"):
    """What somebody expects an experiment to show."""


class Surprised(Logged, type="surprise"):
    """Something that was not expected."""


class Noted(Logged, type="note"):
    """A remark."""


class ErrorLogged(Logged, type="error"):
    """Something went wrong."""


class MetricLogged(Logged, type="metric", feed="none"):
    """A point for a chart. The feed takes one a trial a minute."""


LOGGABLE = {kind.TYPE: kind for kind in (Predicted, Surprised, Noted, ErrorLogged, MetricLogged)}
