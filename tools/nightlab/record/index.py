"""Where each event of one run starts: that takes eight bytes to keep, and the event thousands."""

import threading
from array import array
from collections import defaultdict
from collections.abc import Container
from itertools import islice

from nightlab.contract.events import Event
from nightlab.record.feed import Feed, type_of

_KEPT_PARSED = 1000
"""A night of search is about this long, and reads its events again for each candidate."""


class RunIndex:
    def __init__(self, feed: Feed, start: int) -> None:
        self.start = self._end = start
        self._feed = feed
        self._offsets: dict[str, array[int]] = defaultdict(lambda: array("Q"))
        self._parsed: dict[int, Event] = {}
        self._growing = threading.Lock()

    def events(self, end: int, types: Container[str]) -> list[Event]:
        with self._growing:
            for line in self._feed.lines(self._end, end):
                self._offsets[type_of(line)].append(self._end)
                self._end += len(line) + 1
            names = (name for name in self._offsets if not types or name in types)
            wanted = sorted(at for name in names for at in self._offsets[name] if at < end)
            unread = [at for at in wanted if at not in self._parsed]
            read = dict(zip(unread, self._feed.events_at(unread) if unread else (), strict=True))
            self._parsed.update(islice(read.items(), _KEPT_PARSED - len(self._parsed)))
        return [read.get(at) or self._parsed[at] for at in wanted]
