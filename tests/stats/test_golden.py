"""Every function against values computed with statsmodels, R or exact fractions."""

import json
from pathlib import Path

import pytest

from nightlab import stats

VECTORS = json.loads(Path(__file__).with_name("golden.json").read_text())["vectors"]


@pytest.mark.parametrize("vector", VECTORS, ids=lambda v: f"{v['id']}-{v['function']}")
def test_golden_vector(vector):
    result = getattr(stats, vector["function"])(**vector["inputs"])
    for field, expected in vector["expected"].items():
        actual = result if isinstance(result, int | float | list) else getattr(result, field)
        assert actual == pytest.approx(expected, abs=vector["abs_tolerance"]), field


def test_lerm_admits_a_coin_flip_task_with_chance_0_8770():
    assert round(stats.two_stage_admission(0.5, 10, 10, (2, 8), (7, 13)), 4) == 0.8770


def test_lerm_has_18_62_percent_power_at_seven_tasks():
    assert round(stats.power_two_proportions_normal(0.03125, 0.23125, 7), 4) == 0.1862


def test_lerm_needs_44_tasks():
    assert stats.sample_size_two_proportions_normal(0.03125, 0.23125) == 44
