"""The tests that allow for the rows that a score was taken over."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from statistics import NormalDist, fmean
from typing import NamedTuple

from nightlab import stats
from nightlab.judge import scales
from nightlab.judge.failures import with_stand_ins
from nightlab.judge.looks import Shape, schedule
from nightlab.judge.methods.on_units import GuardedT, Named
from nightlab.judge.methods.spread import Spread, crossed, has_rows, pooled, shares
from nightlab.judge.samples import Sample
from nightlab.judge.types import Design, Estimate, Observation, StageRows

_LOOK_SHARES = (0.5, 0.75)
_CLUSTERS_AT_A_LOOK = 20
_FUTILE_CHANCE = 0.03
_NEGLIGIBLE = 1e-6
_USUAL_SKEWNESS = 0.35
"""What normal values show on one side, on average, as the wary interval counts it."""

Reach = tuple[float, float]
"""How many standard errors an interval runs below its centre, and above."""


def fewest_clusters(level: float) -> int:
    """Below this many, even a clean sweep of the rows could be luck."""
    return math.ceil(-1.4 * math.log2(level))


def _quantile(level: float, count: int) -> float:
    from scipy.special import stdtrit  # slow to import

    return -float(stdtrit(count - 1, level))


def _reach(level: float, count: int, skewness: float, *, wary: bool) -> Reach:
    from nightlab.stats.means import skew_widening

    quantile = _quantile(level, count)
    widening = skew_widening(skewness, quantile, count, wary)
    return quantile + max(0, -widening), quantile + max(0, widening)


class _OnRows(GuardedT):
    """A metric that the trial prints has no rows, and is tested over its units."""

    name: str

    @abstractmethod
    def spread(self, sample: Sample) -> Spread: ...

    @abstractmethod
    def _half_widths(self, sample: Sample, spread: Spread, level: float) -> Reach: ...

    def _rows_level(self, level: float) -> float:
        return level

    def interval(self, sample: Sample, level: float) -> Named:
        if not has_rows(sample):
            return super().interval(sample, level)
        spread = self.spread(sample)
        if spread.clusters < fewest_clusters(self.claim.stage_level or level):
            return "too few rows", None
        if spread.error:
            below, above = self._half_widths(sample, spread, level)
            return self.name, (spread.centre - below, spread.centre + above)
        copies = replace(
            sample,
            arm=[float(sample.arm[0])] * spread.clusters,
            control=sample.control and [float(sample.control[0])] * spread.clusters,
        )
        return super().interval(copies, self._rows_level(level))

    def why_no_interval(self, sample: Sample, level: float) -> str:
        if not has_rows(sample):
            return super().why_no_interval(sample, level)
        has, needs = self.spread(sample).clusters, fewest_clusters(self.claim.stage_level or level)
        if has < needs:
            return f"Too few independent rows to judge: {has}, where {needs} are needed."
        return "Every row gave the same result, so the noise is unknown. Declare a `range`."


class SeedsAndRows(_OnRows):
    """Every seed is scored on all of its stage's rows.

    The rows are drawn once, so their part is tested at the stage's level, whatever the look's.
    """

    name = "t over seeds and rows"

    def spread(self, sample: Sample) -> Spread:
        return crossed(sample)

    def floor(self, level: float) -> int:
        return 2 if self.claim.design == "lean" else super().floor(level)

    def _rows_level(self, level: float) -> float:
        return self.claim.stage_level or level

    def interval(self, sample: Sample, level: float) -> Named:
        if has_rows(sample) and len(sample.arm) < 2:
            return "no interval", None
        return super().interval(sample, level)

    def _half_widths(self, sample: Sample, spread: Spread, level: float) -> Reach:
        seeds = _reach(level, len(sample.arm), _skewness(sample), wary=True)
        clusters = _reach(self._rows_level(level), spread.clusters, spread.skewness, wary=False)
        residual = _quantile(level, len(sample.arm)) ** 2 * (spread.seeds - spread.luck)
        below, above = (
            math.sqrt(residual + by_seed**2 * spread.luck + by_row**2 * spread.rows)
            for by_seed, by_row in zip(seeds, clusters, strict=True)
        )
        return below, above

    def shape(self, units: Sequence[Observation]) -> Shape | None:
        sample = with_stand_ins(self.claim, self.condition, units)
        spread, bar = self.spread(sample), scales.to_working_scale(self.claim, self.condition.value)
        if bar is None or not spread.error:
            return None
        has_a_tail = self.claim.design == "careful" and spread.seeds > spread.rows
        return Shape((spread.centre - bar) / spread.error, _skewness(sample) * has_a_tail)

    def dead_end(self, design: Design, units: Sequence[Observation]) -> str | None:
        from scipy.special import stdtr

        sample = with_stand_ins(self.claim, self.condition, units)
        spread, bar = self.spread(sample), scales.to_working_scale(self.claim, self.condition.value)
        reason = "More seeds would not help: it needs more rows."
        too_few = has_rows(sample) and spread.clusters < fewest_clusters(design.level)
        if too_few or spread.seeds <= _NEGLIGIBLE * spread.rows:
            return reason
        if design.extended or bar is None or spread.clusters < 2:
            return None
        needed = _quantile(design.level, spread.clusters) * math.sqrt(spread.rows)
        short = (needed - abs(spread.centre - bar)) / math.sqrt(spread.seeds)
        return reason if stdtr(len(units) - 1, -short) < _FUTILE_CHANCE else None

    def _chance(self, mean: float, bar: float, sd: float, design: Design, side: int) -> float:
        last, stage = schedule(design)[-1], design.rows
        assert stage
        count = last.units
        plain, widened = _reach(last.level, count, _USUAL_SKEWNESS, wary=False)
        variance = (sd**2 + stage.residual**2) / count
        square = ((widened * sd) ** 2 + (plain * stage.residual) ** 2) / count
        by_rows = _of_rows(stage.error**2, design.level, stage, side)
        return _power(design, side * (mean - bar), _Part(variance, square, count), by_rows)


class RowByRow(_OnRows):
    """`unit: row`. A stage's units are blocks, which only set when it is looked at."""

    name = "t over rows"

    def spread(self, sample: Sample) -> Spread:
        return pooled(sample)

    def floor(self, level: float) -> int:
        return 1

    def looks(self, units: int, level: float, stage: StageRows | None = None) -> tuple[int, ...]:
        counts = sorted({math.ceil(share * units) for share in _LOOK_SHARES} - {units})
        clusters = stage.clusters if stage else 0
        return tuple(count for count in counts if clusters * count >= _CLUSTERS_AT_A_LOOK * units)

    def interval(self, sample: Sample, level: float) -> Named:
        if not has_rows(sample) and len(sample.arm) < 2:
            return "no interval", None
        return super().interval(sample, level)

    def _half_widths(self, sample: Sample, spread: Spread, level: float) -> Reach:
        below, above = _reach(level, spread.clusters, spread.skewness, wary=False)
        return below * spread.error, above * spread.error

    def estimate(self, sample: Sample, level: float) -> Estimate:
        found = super().estimate(sample, level)
        if not has_rows(sample):
            return found
        centre, weights = self.spread(sample).centre, shares(sample)
        return replace(
            found,
            value=scales.to_ratio(centre) if sample.logarithmic else centre,
            arm_mean=fmean(sample.arm, weights),
            control_mean=fmean(sample.control, weights) if sample.control else None,
        )

    def shape(self, units: Sequence[Observation]) -> Shape | None:
        """It never gives up early, so an undecided test has used every row."""
        return None

    def _chance(self, mean: float, bar: float, sd: float, design: Design, side: int) -> float:
        stage = design.rows
        assert stage
        variance = sd**2 / design.units + stage.error**2 + stage.residual**2
        part = _of_rows(variance, schedule(design)[-1].level, stage, side)
        return _power(design, side * (mean - bar), part)


def _skewness(sample: Sample) -> float:
    return stats.guarded_t(sample.values()).skewness if sample.has_spread() else 0.0


class _Part(NamedTuple):
    """Of an estimate's variance."""

    variance: float
    square: float
    """What it adds to the square of the interval's half width."""
    values: int
    """That it is estimated from."""
    skewness: float = 0
    """Of its part in the estimate, away from the threshold."""


def _of_rows(variance: float, level: float, stage: StageRows, side: int) -> _Part:
    skewness = side * stage.skewness * math.sqrt(stage.clusters / stage.rows)
    count = max(stage.clusters, 2)
    quantile = _reach(level, count, skewness, wary=False)[0]
    return _Part(variance, variance * quantile**2, count, skewness / math.sqrt(count))


def _power(design: Design, gap: float, *parts: _Part) -> float:
    if design.rows and design.rows.clusters < fewest_clusters(design.level):
        return 0.0
    if not (half_width := math.sqrt(sum(part.square for part in parts))):
        return float(gap > 0)
    # The width is estimated too, and under skew it rises and falls with the estimate.
    unsteady = sum(part.square**2 / (2 * (part.values - 1)) for part in parts) / half_width**2
    together = sum(part.square * part.variance**0.5 * part.skewness for part in parts) / half_width
    variance = sum(part.variance for part in parts)
    error = math.sqrt(max(variance + unsteady - together, variance / 4))
    return NormalDist().cdf((gap - half_width) / error)
