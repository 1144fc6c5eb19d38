"""What is sought in a trial's output, and what a reader gives back."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Final, Literal, NamedTuple, Protocol

RESULTS: Final = "results.jsonl"
METRICS: Final = "metrics.json"

Source = Literal["stdout", "stderr", "metrics.json", "results.jsonl"]

GUARD_MARK = "\n[the guard] "
"""In a log, where the trial's own output ends."""


class Reading(NamedTuple):
    value: float
    unit: str = ""
    """As it was printed, where the plan names none to convert it to."""
    line: str = ""
    others: Sequence[str] = ()
    """Lines that could have been meant."""


class Reader(Protocol):
    sources: Collection[Source]

    def take(self, source: Source, text: str) -> Iterator[tuple[str, float]]:
        """Read some whole lines, and give the values that kill rules need, each as it comes."""

    def forget(self, source: Source) -> None: ...

    @property
    def values(self) -> Mapping[str, float]:
        """Of each name that has one for now."""

    def metric(self, name: str) -> Reading:
        """Its last value. Raises LabError with the cause if there is none to trust."""
