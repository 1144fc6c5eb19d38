import math
import subprocess
import sys
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from scipy import stats as reference

from nightlab import stats


def test_importing_the_package_loads_nothing_heavy():
    code = "import sys, nightlab.stats, nightlab.judge.verdicts; print('numpy' in sys.modules)"
    tools = Path(stats.__file__).parents[2]
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tools) == b"False\n"


def test_every_public_name_loads_and_is_documented():
    page = (Path(__file__).parents[2] / "docs" / "statistics.md").read_text()
    for name in dir(stats):
        assert callable(getattr(stats, name))
        assert f"`{name}" in page
    assert not hasattr(stats, "no_such_function")


def test_the_bootstrap_resamples_whole_tasks():
    random = np.random.default_rng(1)
    control = random.normal(0, 100, 40)
    differences = random.normal(1, 1, 40)
    found = stats.paired_bootstrap(control + differences, control)
    expected = reference.bootstrap([differences], np.mean, method="percentile").confidence_interval
    assert (found.low, found.high) == pytest.approx(tuple(expected), abs=0.04)


def test_the_bootstrap_repeats_for_a_seed():
    def draw(seed):
        return stats.paired_bootstrap([1, 2.5, 4.1, 8, 9.7], [0] * 5, resamples=99, seed=seed)

    assert draw(1) == draw(1) != draw(2)


def test_the_betting_bound_is_where_capital_reaches_one_over_alpha():
    values = [0.9, 0.7, 1.0, 0.8, 0.2] * 6
    low = stats.betting_bound(values, lowest=-1, highest=1).low
    stakes = [0.05 + 0.1 * step for step in range(10)]
    capitals = [math.prod(1 + b * (x - low) / (low + 1) for x in values) for b in stakes]
    assert np.mean(capitals) == pytest.approx(40)
    assert stats.betting_bound([-x for x in values], -1, 1).high == pytest.approx(-low)


@pytest.mark.parametrize("loss_rate", [0.02, 0.1, 0.5])
def test_the_betting_bound_keeps_its_level_under_rare_losses(loss_rate):
    false_go = sum(
        reference.binom.pmf(losses, 40, loss_rate)
        for losses in range(41)
        if stats.betting_bound([0] * losses + [1] * (40 - losses), 0, 1).low > 1 - loss_rate
    )
    assert false_go <= 0.025


def test_the_mcnemar_interval_agrees_with_the_test():
    for wins, losses in product(range(16), repeat=2):
        found, p = stats.mcnemar_interval(wins, losses, 30), stats.mcnemar_exact(wins, losses)
        assert (found.low > 0, found.high < 0) == (p.p_greater < 0.025, p.p_less < 0.025)
        assert found.low <= found.estimate <= found.high


@pytest.mark.parametrize(("win", "loss"), [(0.3, 0.05), (0.1, 0), (0.6, 0.3), (0.9, 0.02)])
def test_the_mcnemar_interval_covers_and_its_power_is_exact(win, loss):
    tables = [(w, lost, 20 - w - lost) for w in range(21) for lost in range(21 - w)]
    chances = reference.multinomial.pmf(tables, 20, [win, loss, 1 - win - loss])
    found = [stats.mcnemar_interval(w, lost, 20) for w, lost, _ in tables]
    assert chances @ [f.low <= win - loss <= f.high for f in found] >= 0.95
    assert chances @ [f.low > 0 for f in found] == pytest.approx(stats.power_mcnemar(win, loss, 20))


@pytest.mark.parametrize(("p0", "p1"), [(0.5, 0.8), (0.9, 1), (0, 0.1), (0.7, 0.95), (1, 1)])
def test_binomial_power_is_exact(p0, p1):
    clearing = [x for x in range(21) if stats.clopper_pearson(x, 20).low > p0]
    expected = reference.binom.pmf(clearing, 20, p1).sum()
    assert stats.power_binomial(p0, p1, 20) == pytest.approx(expected)


def test_wary_widens_only_a_marked_tail_and_only_on_its_side():
    mild, marked = [1, 2, 3, 4, 5, 7], [1, 2, 3, 4, 5, 12]
    assert stats.guarded_t(mild, wary=True) == stats.guarded_t(mild)
    wary, plain = stats.guarded_t(marked, wary=True), stats.guarded_t(marked)
    assert wary.low == plain.low
    assert wary.high > plain.high


def test_power_stays_a_probability_far_out_in_the_tails():
    powers = [stats.power_t("paired", effect, 100) for effect in (-1e6, -40, -3, 3, 40, 1e6)]
    assert powers == pytest.approx([0, 0, 0, 1, 1, 1])


def test_one_look_is_a_plain_test_and_a_very_early_one_costs_nothing():
    assert stats.obf_classic(1).z == pytest.approx([1.959964])
    assert stats.obf_lan_demets(information=[0.01, 1]).levels == pytest.approx([0, 0.025], abs=1e-5)


@pytest.mark.parametrize(
    ("function", "inputs", "words"),
    [
        ("guarded_t", ([1],), "needs 2 or more"),
        ("guarded_t", ([1, 1, 1],), "no spread"),
        ("guarded_t", ([1, math.nan],), "finite"),
        ("guarded_t", ([1, 2], 0.95), "alpha_one_sided"),
        ("one_sample_t", ([0.1] * 3,), "no spread"),
        ("paired_t", ([1, 2], [1, 2, 3]), "same length"),
        ("welch_t", ([1, 2], [1, 3], 95), "confidence"),
        ("betting_bound", ([2], 0, 1), "from 0 to 1"),
        ("clopper_pearson", (11, 10), "11 successes in 10"),
        ("wilson", (0.5, 10), "whole number"),
        ("fisher_exact", ([[1, 2, 3], [4, 5, 6]],), "two rows of two"),
        ("pass_at_k", (3, 1, 5), "`k` must be"),
        ("brier", ([90], [1]), "from 0 to 1"),
        ("holm", ([5],), "from 0 to 1"),
        ("sign_flip_p", ([1] * 60,), "at most"),
        ("obf_lan_demets", (), "either"),
        ("obf_lan_demets", (None, 0.025, [0.6, 0.3, 1]), "must rise"),
        ("sample_size_t", ("paired", 0), "No sample size"),
        ("power_t", ("crossed", 1, 10), "`design`"),
    ],
)
def test_bad_input_is_refused_by_name(function, inputs, words):
    with pytest.raises(ValueError, match=words):
        getattr(stats, function)(*inputs)
