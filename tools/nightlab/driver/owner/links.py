"""A gate's links. They exist only in the driver's memory, and there only as digests."""

import secrets
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from nightlab.record import files

MISSES_A_MINUTE = 10


@dataclass(frozen=True)
class GateLink:
    gate: int
    """The `seq` of the request."""
    expires: float


class GateLinks:
    # The wall clock, since a monotonic one stands still while a laptop sleeps.
    def __init__(self, lifetime: float, clock: Callable[[], float] = time.time) -> None:
        self.lifetime, self._clock = lifetime, clock
        self._issued: dict[str, GateLink] = {}
        self._misses: deque[float] = deque(maxlen=MISSES_A_MINUTE)

    def issue(self, gate: int) -> str:
        """Hexadecimal, since chat apps take `_` and `-` for markup or punctuation."""
        secret = secrets.token_hex(16)
        self._issued[files.sha256(secret.encode())] = GateLink(gate, self._clock() + self.lifetime)
        return secret

    def find(self, secret: str) -> GateLink | None:
        return self._issued.get(files.sha256(secret.encode()))

    def has_expired(self, link: GateLink) -> bool:
        return self._clock() >= link.expires

    def allows_miss(self) -> bool:
        """Count a wrong guess. Only those are limited, so that nobody can lock the owner out."""
        now = self._clock()
        if len(self._misses) == MISSES_A_MINUTE and now - self._misses[0] < 60:
            return False
        self._misses.append(now)
        return True
