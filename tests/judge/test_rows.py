"""The tests on rows, against the same figures worked out from every row's score."""

import math
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats as reference

from nightlab.contract.events.trials import sum_key
from nightlab.judge import contrasts
from nightlab.judge.deviations import Deviations, RowScore
from nightlab.judge.methods import spread
from nightlab.judge.samples import sample_of
from nightlab.judge.stage import assess
from nightlab.judge.types import Claim, Condition, Design, LeanSchedule
from nightlab.stats import _deviations

CLAIM = Claim("H", "e", "new", "old", Condition("score", ">=", 0.0))
CROSSED, BY_ROW = replace(CLAIM, unit="seed on all rows"), replace(CLAIM, unit="row")
LEAN = Design(20, 0.025, lean=LeanSchedule(3, (0.002,) * 18, replicates=False))


def observed(units, *, same_rows=True, clusters=None, lost_after=None):
    """Each unit gives its arms' scores by row. `lost_after` trials, the scores so far are lost."""
    sums, kept, found, count = {}, {}, [], 0
    for number, unit in enumerate(units):
        kept, seen = kept if same_rows else {}, {}
        for arm, scores in unit.items():
            kept, trial, count = {} if count == lost_after else kept, f"{number}{arm}", count + 1
            kept[trial] = _deviations.of_rows(scores, clusters or range(len(scores)))
            own = [each for each in kept if each[: -len(arm)] == str(number)]
            sums |= {sum_key(*ids): total for ids, total in _deviations.products(trial, kept, own)}
            deviations = Deviations({trial: 1}, len(scores), len(kept[trial]), sums)
            seen[arm] = {"score": RowScore.of(np.mean(scores), deviations)}
        found.append(seen)
    return found


def pairs(new, old):
    return [{"new": a, "old": b} for a, b in zip(new, old, strict=True)]


def crossed(units):
    return spread.crossed(sample_of(CROSSED, CLAIM.gate, units))


@pytest.fixture
def table():
    draw = np.random.default_rng(0)
    new = draw.normal(size=(6, 1)) + draw.normal(size=50) + draw.normal(size=(6, 50))
    return new, draw.normal(size=(6, 50))


def test_sums_of_products_give_the_mean_squares_of_the_whole_table(table):
    differences = table[0] - table[1]
    by_seed, by_row = differences.mean(axis=1), differences.mean(axis=0)
    residuals = differences - by_seed[:, None] - by_row + differences.mean()
    residual = (residuals**2).sum() / (5 * 49)
    found = crossed(observed(pairs(*table)))
    assert found.seeds == pytest.approx(by_seed.var(ddof=1) / 6)
    assert found.rows == pytest.approx(by_row.var(ddof=1) / 50 - residual / 300)


def test_copies_of_a_row_in_one_cluster_narrow_nothing(table):
    copied = [np.repeat(arm, 4, axis=1) for arm in table]
    found = crossed(observed(pairs(*copied), clusters=[row // 4 for row in range(200)]))
    assert found.rows == pytest.approx(crossed(observed(pairs(*table))).rows)
    assert found.clusters == 50


@pytest.mark.parametrize("trials", [4, 5])
def test_scores_that_were_lost_midway_cost_a_little_precision(table, trials):
    whole, cut = (crossed(observed(pairs(*table), lost_after=n)) for n in (None, trials))
    assert cut.rows != whole.rows
    assert cut.error == pytest.approx(whole.error, rel=0.1)


def test_blocks_of_rows_give_the_paired_t_test_on_all_of_them():
    new, old = np.random.default_rng(1).normal(size=(2, 101))
    units = observed(pairs(*(np.array_split(arm, 4) for arm in (new, old))), same_rows=False)
    found = spread.pooled(sample_of(BY_ROW, CLAIM.gate, units))
    assert (found.centre, found.error) == pytest.approx(
        ((new - old).mean(), reference.sem(new - old))
    )
    assert found.skewness == pytest.approx(reference.skew(new - old))
    assert assess(BY_ROW, Design(4, 0.025), units).rows == 101


def test_a_ratio_by_row_is_that_of_the_two_means():
    new, old = np.random.default_rng(2).exponential(size=(2, 400))
    units = observed(pairs(*(np.array_split(arm, 4) for arm in (new, old))), same_rows=False)
    claim = replace(BY_ROW, gate=Condition("score", "<=", 0.9, "ratio"))
    found = assess(claim, Design(4, 0.025), units).gate.estimate
    error = reference.sem(new / new.mean() - old / old.mean())
    assert found.value == pytest.approx(new.mean() / old.mean())
    assert math.log(found.high / found.low) == pytest.approx(2 * 1.966 * error, rel=0.03)


def test_two_misses_in_a_hundred_do_not_prove_95_percent():
    claim = replace(BY_ROW, control=None, gate=Condition("score", ">=", 0.95), range=(0, 1))

    def verdict(misses, rows):
        units = observed([{"new": [0] * misses + [1] * (rows - misses)}])
        return assess(claim, Design(1, 0.025), units).verdict

    assert [verdict(2, 100), verdict(0, 30), verdict(0, 300)] == ["INCONCLUSIVE"] * 2 + ["GO"]


@pytest.mark.parametrize(("gain", "verdict"), [(0, "INCONCLUSIVE"), (0.6, "GO")])
def test_a_model_that_ignores_its_seed_is_judged_on_its_rows_after_three(gain, verdict):
    new, old = np.random.default_rng(3).normal(size=(2, 100))
    seen = assess(
        replace(CROSSED, design="lean"), LEAN, observed(pairs([new + gain] * 9, [old] * 9))
    )
    assert (seen.verdict, seen.units, seen.final) == (verdict, 3, True)
    assert ("it needs more rows" in seen.reason) == (verdict == "INCONCLUSIVE")


def test_a_few_rows_decide_nothing_however_clear():
    seen = assess(BY_ROW, Design(1, 0.025), observed(pairs([[9, 9.1, 9.2, 9.3]], [[0] * 4])))
    assert seen.reason == "Too few independent rows to judge: 4, where 8 are needed."


def test_a_failed_seed_never_helps_a_claim_on_rows(table):
    units = observed(pairs(table[0] + 3, table[1]))
    claim, design = replace(CROSSED, worst=-20), Design(6, 0.025)
    assert assess(claim, design, units).verdict == "GO"
    assert assess(claim, design, [*units[:5], {**units[5], "new": None}]).verdict == "INCONCLUSIVE"


@pytest.mark.parametrize("effect", ["main", "interaction"])
def test_an_effect_of_a_2_by_2_is_the_t_test_of_its_contrast(effect):
    scores = dict(
        zip(
            ("old", "aaa", "bbb", "two"), np.random.default_rng(4).normal(size=(4, 80)), strict=True
        )
    )
    claim = contrasts.main_effect(BY_ROW, "a", ("aaa", "two"), ("old", "bbb"))
    by_row = (scores["aaa"] + scores["two"] - scores["old"] - scores["bbb"]) / 2
    if effect == "interaction":
        claim = contrasts.interaction(BY_ROW, ("a", "b"), ("two", "bbb"), ("aaa", "old"))
        by_row = scores["two"] - scores["bbb"] - scores["aaa"] + scores["old"]
    found = spread.pooled(
        sample_of(claim, claim.gate, contrasts.with_mixes(claim, observed([scores])))
    )
    assert (found.centre, found.error) == pytest.approx((by_row.mean(), reference.sem(by_row)))
