"""Where each event of one run starts: that takes eight bytes to keep, and the event thousands."""

import threading
from array import array
from collections import defaultdict
from collections.abc import Container

from nightlab.contract.events import Event
from nightlab.record.feed import Feed, type_of

_KEPT_PARSED = 1000
"""A run of up to so many is kept whole. A search reads its events again for each candidate."""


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
            if sum(map(len, self._offsets.values())) > _KEPT_PARSED:
                self._parsed.clear()
            else:
                if unread := [at for at in wanted if at not in self._parsed]:
                    self._parsed.update(zip(unread, self._feed.events_at(unread), strict=True))
                return [self._parsed[at] for at in wanted]
        return self._feed.events_at(wanted)
