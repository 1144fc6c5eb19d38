"""The statistical tests. Each gives its interval, its floor, its power and its looks."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from nightlab import stats
from nightlab.judge import scales
from nightlab.judge.failures import with_stand_ins
from nightlab.judge.looks import Shape, plan, schedule
from nightlab.judge.samples import Sample, Unjudgeable, sample_of, scores_of
from nightlab.judge.scales import Ends
from nightlab.judge.types import Claim, Condition, Design, Estimate, Observation, StageRows

_FEWEST_UNITS = 6
_FEWEST_TASKS = 20
_FEWEST_TO_COMPARE = 3
_FEWEST_TIES = 8

Named = tuple[str, Ends | None]
"""An interval, if one can be had, after the name that reports give to its method."""


@dataclass(frozen=True)
class Method(ABC):
    """How one condition of a claim is tested. Levels are one-sided."""

    claim: Claim
    condition: Condition

    @abstractmethod
    def interval(self, sample: Sample, level: float) -> Named: ...

    @abstractmethod
    def _chance(self, mean: float, bar: float, sd: float, design: Design, side: int) -> float:
        """As `power`, on the scale of a unit's value, and for a look that meets the floor."""

    def floor(self, level: float) -> int:
        """Below this many units even a clean sweep could be luck."""
        return max(_FEWEST_UNITS, math.ceil(-math.log2(level)))

    def why_no_interval(self, sample: Sample, level: float) -> str:
        advice = "Declare the metric's `range`, or make the seed matter."
        return f"Every unit gave the same result, so the noise is unknown. {advice}"

    def dead_end(self, design: Design, units: Sequence[Observation]) -> str | None:
        """Why more units could not decide the gate, if these already show that."""
        return None

    def looks(self, units: int, level: float, stage: StageRows | None = None) -> tuple[int, ...]:
        """The counts of units at which a stage may stop early."""
        return plan(units, level, self.floor)

    def shape(self, units: Sequence[Observation]) -> Shape | None:
        """None for a method that holds whatever the shape of the values."""
        return None

    def power(self, design: Design, effect: float, sd: float, *, side: int) -> float:
        """The chance that the interval lies wholly above the threshold (side 1), or below it.

        It counts the last look alone. Early looks move the chance by about a point.
        """
        last = schedule(design)[-1]
        mean, bar = (scales.to_working_scale(self.claim, v) for v in (effect, self.condition.value))
        if mean is None or bar is None or last.units < self.floor(last.level):
            return 0.0
        return self._chance(mean, bar, sd, design, side)

    def estimate(self, sample: Sample, level: float) -> Estimate:
        scales.require_usable(self.claim, self.condition, sample)
        centre, (name, ends) = fmean(sample.values()), self.interval(sample, level)
        if sample.logarithmic:
            centre = scales.to_ratio(centre)
        if sample.logarithmic and ends:
            name, ends = (
                f"{name} on log ratios",
                (scales.to_ratio(ends[0]), scales.to_ratio(ends[1])),
            )
        low, high = ends or (None, None)
        control_mean = None if sample.control is None else fmean(sample.control)
        return Estimate(centre, low, high, name, fmean(sample.arm), control_mean)


class GuardedT(Method):
    """Where the values have no spread, it falls back on a sign test or a betting bound."""

    def interval(self, sample: Sample, level: float) -> Named:
        claim, condition, values = self.claim, self.condition, sample.values()
        if sample.has_spread():
            found = stats.guarded_t(values, level, wary=True)
            return "guarded t", (found.low, found.high)
        if condition != claim.gate and len(values) >= self.floor(level):
            # A guard often watches what a change should leave alone, and it can declare no range.
            return "sign test", (fmean(values), fmean(values))
        bounds, known = scales.value_range(claim, condition), scales.metric_range(claim, condition)
        if not (bounds and known):
            return "no interval", None
        if min(sample.scores) < known[0] or max(sample.scores) > known[1]:
            raise Unjudgeable(f"`{condition.metric}` left its declared `range`.")
        bound = stats.betting_bound(values, *bounds, level)
        return "betting bound", (bound.low, bound.high)

    def _chance(self, mean: float, bar: float, sd: float, design: Design, side: int) -> float:
        look, rows = schedule(design)[-1], design.rows
        if sd:
            skew = side * rows.skewness * math.sqrt(look.units / rows.rows) if rows else 0
            return stats.power_guarded_t(side * (mean - bar) / sd, *look, wary=True, skewness=skew)
        if (bounds := scales.value_range(self.claim, self.condition)) is None:
            return 0.0
        found = stats.betting_bound([_clamp(mean, *bounds)] * look.units, *bounds, look.level)
        return float(found.low > bar if side > 0 else found.high < bar)

    def floor(self, level: float) -> int:
        mostly_ties = scales.is_rate(self.claim, self.condition)
        return max(super().floor(level), _FEWEST_TASKS if mostly_ties else 0)

    def shape(self, units: Sequence[Observation]) -> Shape | None:
        sample = with_stand_ins(self.claim, self.condition, units)
        bar = scales.to_working_scale(self.claim, self.condition.value)
        if bar is None or not sample.has_spread():
            return None
        found = stats.guarded_t(sample.values())
        return Shape((found.estimate - bar) / found.standard_error, found.skewness)


class SequentialT(GuardedT):
    """The lean design's. It trusts the values to be near normal, and so needs only two."""

    def floor(self, level: float) -> int:
        return 2

    def shape(self, units: Sequence[Observation]) -> Shape | None:
        """So few units say nothing of a tail."""
        shape = super().shape(units)
        return shape and shape._replace(skewness=0)

    def dead_end(self, design: Design, units: Sequence[Observation]) -> str | None:
        """What a pilot would have caught."""
        claim = self.claim
        if len(units) < _FEWEST_TO_COMPARE or claim.range:
            return None
        arm, control = (scores_of(units, each, claim.gate) for each in (claim.arm, claim.control))
        if len(set(arm)) == 1 and len(set(control)) <= 1:
            return "Every unit gave the same result, so the seed does not matter. Use $LAB_SEED."
        # A count may well tie for a few units, and then differ.
        is_coarse = all(float(f"{score:.3g}") == score for score in arm)
        if is_coarse and (design.extended or len(units) < _FEWEST_TIES):
            return None
        if len(set(arm)) == 1 and arm != control:
            return (
                f"{claim.arm} scored the same on every seed. Use $LAB_SEED, or declare a `range`."
            )
        if arm == control:
            return "The arms scored the same on every unit. Check that the change is switched on."
        if not sample_of(claim, claim.gate, units).has_spread():
            return (
                "Every unit gave the same difference, so its noise is unknown. Declare a `range`."
            )
        return None


class ClopperPearson(Method):
    def interval(self, sample: Sample, level: float) -> Named:
        found = stats.clopper_pearson(sample.values().count(1), len(sample.arm), 1 - 2 * level)
        return "Clopper-Pearson", (found.low, found.high)

    def _chance(self, mean: float, bar: float, sd: float, design: Design, side: int) -> float:
        bar, rate = (_clamp(p if side > 0 else 1 - p) for p in (bar, mean))
        return stats.power_binomial(bar, rate, *schedule(design)[-1])

    def floor(self, level: float) -> int:
        if not 0 < (bar := self.condition.value) < 1:
            return super().floor(level)
        log_rate = math.log(bar) if self.condition.sign > 0 else math.log1p(-bar)
        return max(super().floor(level), math.ceil(math.log(level) / log_rate))


class McNemar(Method):
    def interval(self, sample: Sample, level: float) -> Named:
        values = sample.values()
        found = stats.mcnemar_interval(
            values.count(1), values.count(-1), len(values), 1 - 2 * level
        )
        return "exact McNemar", (found.low, found.high)

    def _chance(self, mean: float, bar: float, sd: float, design: Design, side: int) -> float:
        gap = side * (mean - bar)
        discordant = _clamp(max(sd**2 + gap**2, abs(gap)))
        wins = min(discordant, _clamp((discordant + gap) / 2))
        return stats.power_mcnemar(wins, discordant - wins, *schedule(design)[-1])


def _clamp(value: float, lowest: float = 0.0, highest: float = 1.0) -> float:
    return min(max(value, lowest), highest)
