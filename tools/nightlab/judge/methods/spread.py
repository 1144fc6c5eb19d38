"""How much of an estimate's noise is the seeds', and how much the rows'."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from statistics import fmean

from nightlab.judge.deviations import Deviations, RowScore
from nightlab.judge.samples import Sample
from nightlab.judge.types import StageRows


@dataclass(frozen=True)
class Spread:
    """An estimate on the scale of a unit's value, and the two parts of its variance."""

    centre: float
    seeds: float
    rows: float
    """More seeds cannot shrink it."""
    skewness: float
    """Of one cluster's part in it."""
    clusters: int
    luck: float = 0
    """The part of `seeds` that is beyond their noise on single rows. Only it can have a tail."""

    @property
    def error(self) -> float:
        return math.sqrt(self.seeds + self.rows)


@dataclass(frozen=True)
class RowNoise:
    """Variances, as trials on other rows foretell them. The last two are of a single row."""

    seeds: float
    rows: float
    residual: float
    """Each seed's own on each row."""
    skewness: float = 0

    def on(self, stage: StageRows) -> StageRows:
        error, residual = (math.sqrt(each / stage.rows) for each in (self.rows, self.residual))
        return replace(stage, error=error, residual=residual, skewness=self.skewness)

    def for_a_share(self, share: float) -> "RowNoise":
        """A gain in accuracy needs rows on which the arms differ, whatever a few have shown."""
        variance = max(self.rows + self.residual, abs(share) * (1 - abs(share)))
        third = share * (1 - 3 * variance - share**2)  # each row's difference is -1, 0 or 1
        return replace(self, residual=variance - self.rows, skewness=_skewness(third, variance, 1))

    def sd_of_a_block(self, rows: float) -> float:
        return math.sqrt(self.seeds + (self.rows + self.residual) / rows)


def has_rows(sample: Sample) -> bool:
    return any(isinstance(score, RowScore) for score in sample.arm)


def _of_value(sample: Sample, unit: int, around: Sequence[float] = ()) -> Deviations | None:
    """None for a unit with a stand-in. A ratio is linearised `around` the two arms' scores."""
    scores = [arm[unit] for arm in (sample.arm, sample.control) if arm]
    known = [score.deviations for score in scores if isinstance(score, RowScore)]
    if len(known) < len(scores):
        return None
    if sample.control is None:
        return known[0]
    arm, control = (around or scores) if sample.logarithmic else (1, 1)
    return known[0] * (1 / arm) + known[1] * (-1 / control)


def _by_unit(sample: Sample) -> list[tuple[float, Deviations]]:
    found = ((value, _of_value(sample, unit)) for unit, value in enumerate(sample.values()))
    return [(value, deviations) for value, deviations in found if deviations]


def _skewness(third_moment: float, variance: float, clusters: int) -> float:
    return third_moment / variance**1.5 * math.sqrt(clusters) if variance else 0.0


def crossed(sample: Sample) -> Spread:
    """Every seed on every row. What two seeds' deviations have in common is the rows' own."""
    values, units = sample.values(), [each for _, each in _by_unit(sample)]
    centre, within = fmean(values), fmean([each.variance for each in units] or [0])
    shared = [c for a, b in combinations(units, 2) if (c := a.covariance(b)) is not None]
    common = min(fmean(shared), within) if shared else within
    observed = sum((value - centre) ** 2 for value in values) / max(len(values) - 1, 1)
    residual = (within - common) / len(values)
    seeds = max(observed * sample.has_spread() / len(values), residual)
    clusters = units[0].clusters if units else 0
    skewness = _skewness(fmean([each.third_moment for each in units] or [0]), within, clusters)
    return Spread(centre, seeds, max(common, 0), skewness, clusters, seeds - residual)


def shares(sample: Sample) -> list[float]:
    """Each block's share of the rows. One that failed counts as the largest."""
    sizes = [s.deviations.rows if isinstance(s, RowScore) else 0 for s in sample.arm]
    filled = [size or max(sizes) for size in sizes]
    return [size / sum(filled) for size in filled]


def pooled(sample: Sample) -> Spread:
    """Each unit is a block of rows of its own. This is the t test over all their clusters."""
    weights = shares(sample)
    means = [fmean(arm, weights) for arm in (sample.arm, sample.control) if arm]
    values, centre = sample.values(), fmean(sample.values(), weights)
    if sample.logarithmic and sample.control:
        centre = math.log(means[0]) - math.log(means[1])
        pairs = zip(sample.arm, sample.control, strict=True)
        values = [centre + arm / means[0] - control / means[1] for arm, control in pairs]
    blocks = [_of_value(sample, unit, means) for unit in range(len(values))]
    usual = max((each.clusters for each in blocks if each), default=1)
    clusters, squares, cubes = 0, 0.0, 0.0
    for weight, value, block in zip(weights, values, blocks, strict=True):
        count, offset = block.clusters if block else usual, (value - centre) * sample.has_spread()
        unscaled = block * math.sqrt((count - 1) / count) if block else None
        second, third = (unscaled.variance, unscaled.third_moment) if unscaled else (0, 0)
        clusters += count
        squares += weight**2 * (second + offset**2 / count)
        cubes += weight**3 * (third + 3 * second * offset / count + offset**3 / count**2)
    variance = squares * clusters / max(clusters - 1, 1)
    return Spread(centre, 0, variance, _skewness(cubes, squares, clusters), clusters)


def noise(sample: Sample) -> RowNoise | None:
    """From units of which some share their rows. If none do, it is all put down to the rows."""
    if not (units := _by_unit(sample)):
        return None
    within, size = fmean(d.variance * d.rows for _, d in units), fmean(d.rows for _, d in units)
    skewness = _skewness(fmean(d.third_moment * d.rows**2 for _, d in units), within, 1)
    twins = [
        ((x - y) ** 2 / 2, common * a.rows)
        for (x, a), (y, b) in combinations(units, 2)
        if (common := a.covariance(b)) is not None
    ]
    if not twins:
        return RowNoise(0, within, 0, skewness)
    apart, common = map(fmean, zip(*twins, strict=True))
    rows = min(max(common, 0), within)
    # A few pairs often understate it, and a stage that is sized on them then falls short.
    seeds = max(apart - (within - rows) / size, 0) * (1 + 2 / len(twins))
    return RowNoise(seeds, rows, within - rows, skewness)
