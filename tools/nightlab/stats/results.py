"""The results that several functions share."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Interval:
    estimate: float
    low: float
    high: float


@dataclass(frozen=True)
class PValues:
    """`p_greater` is small when the treatment is higher."""

    p_greater: float
    p_less: float
    p_two_sided: float

    @classmethod
    def from_tails(cls, greater: float, less: float) -> "PValues":
        return cls(float(greater), float(less), min(1.0, 2 * float(min(greater, less))))
