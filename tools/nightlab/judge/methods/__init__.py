"""Which test judges a condition."""

import math
from statistics import NormalDist

from nightlab.judge import scales
from nightlab.judge.methods.on_rows import RowByRow, SeedsAndRows
from nightlab.judge.methods.on_units import (
    ClopperPearson,
    GuardedT,
    McNemar,
    Method,
    Named,
    SequentialT,
)
from nightlab.judge.samples import Sample, is_paired, is_ratio
from nightlab.judge.types import Claim, Condition, Design, StageRows


class PointEstimate(Method):
    """`test: point`. The interval is only shown."""

    def interval(self, sample: Sample, level: float) -> Named:
        return _against_noise(self.claim, self.condition).interval(sample, level)

    def _chance(self, mean: float, bar: float, sd: float, design: Design, side: int) -> float:
        gap = side * (mean - bar)
        return NormalDist().cdf(gap * math.sqrt(design.units) / sd) if sd else float(gap >= 0)

    def floor(self, level: float) -> int:
        return 1

    def looks(self, units: int, level: float, stage: StageRows | None = None) -> tuple[int, ...]:
        return ()


def method_for(claim: Claim, condition: Condition | None = None) -> Method:
    """By default, that of the claim's gate."""
    choose = PointEstimate if claim.test == "point" else _against_noise
    return choose(claim, condition or claim.gate)


def _against_noise(claim: Claim, condition: Condition) -> Method:
    if claim.unit != "seed":
        return (RowByRow if claim.unit == "row" else SeedsAndRows)(claim, condition)
    if claim.design == "lean" and not scales.is_rate(claim, condition):
        return SequentialT(claim, condition)
    if not scales.is_binary(claim, condition) or is_ratio(claim, condition):
        return GuardedT(claim, condition)
    if not is_paired(claim, condition):
        return ClopperPearson(claim, condition)
    return (McNemar if condition.value == 0 else GuardedT)(claim, condition)
