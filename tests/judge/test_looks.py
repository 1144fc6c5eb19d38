import pytest

from nightlab.judge.design import designs
from nightlab.judge.stage import assess
from nightlab.judge.types import Condition, Design
from support.judging import around, claim, gains, pairs

DESIGN = Design(20, 0.025, looks=(10, 15))


def test_a_clear_gain_stops_at_the_first_look_at_that_looks_level():
    found = assess(claim(), DESIGN, gains(around(1, 10)))
    assert (found.verdict, found.final, found.units) == ("GO", True, 10)
    assert found.level == pytest.approx(0.001525, abs=1e-6)  # z = 2.9626


def test_units_past_the_deciding_look_change_nothing():
    early = gains(around(1, 10))
    assert assess(claim(), DESIGN, early + gains([-50, None])) == assess(claim(), DESIGN, early)


def test_units_past_the_design_change_nothing():
    units, plain = gains(around(1, 20)), Design(20, 0.025)
    assert assess(claim(), plain, units + gains([-50])) == assess(claim(), plain, units)


def test_nothing_is_decided_between_looks():
    found = assess(claim(), DESIGN, gains(around(1, 9)))
    assert (found.verdict, found.gate.verdict, found.final) == ("INCONCLUSIVE",) * 2 + (False,)
    assert found.gate.estimate.low > 0
    assert found.reason == "Only 9 of 20 units have been run."


def test_a_stage_with_no_units_is_unfinished():
    found = assess(claim(), DESIGN, [])
    assert (found.final, found.units, found.gate.estimate) == (False, 0, None)


def test_units_after_one_that_is_still_running_wait():
    units = gains(around(1, 20))
    units[3] = {"new": {"m": 1}}
    found = assess(claim(), DESIGN, units)
    assert (found.final, found.units) == (False, 3)


def test_a_middling_gain_runs_to_the_end():
    units = gains(around(0.55, 20, 1))
    assert not assess(claim(), DESIGN, units[:19]).final
    found = assess(claim(), DESIGN, units)
    assert (found.verdict, found.units) == ("GO", 20)
    assert found.level == pytest.approx(0.022, abs=1e-5)  # z = 2.0141


def test_a_clear_miss_stops_early_as_no_go():
    found = assess(claim(2), DESIGN, gains(around(1, 20)))
    assert (found.verdict, found.units) == ("NO-GO", 10)


def test_a_stage_that_can_reach_neither_verdict_stops_as_inconclusive():
    found = assess(claim(), DESIGN, gains(around(0, 20)))
    assert (found.verdict, found.final, found.units) == ("INCONCLUSIVE", True, 15)
    assert "unlikely to decide" in found.reason


def test_futility_does_not_forfeit_a_no_go_that_is_within_reach():
    found = assess(claim(), DESIGN, gains(around(-0.55, 20, 1)))
    assert (found.verdict, found.units) == ("NO-GO", 20)


@pytest.mark.parametrize(("direction", "sign"), [(">=", 1), ("<=", -1)])
def test_a_tail_towards_the_gate_keeps_the_stage_going(direction, sign):
    tail = [0.3, 0.3, 0.3, 0.3, 0.2, 0.1, 0, -0.3, -0.5, -0.7]

    def first_look(values):
        return assess(claim(0, direction), DESIGN, gains([sign * value for value in values]))

    held = [1 + value for value in tail]
    assert assess(claim(), Design(10, 0.0015), gains(held)).verdict == "GO"
    assert not first_look(held).final
    assert first_look([1 - value for value in tail]).verdict == "GO"
    assert first_look([50 + value for value in tail]).verdict == "GO"


def test_a_failure_with_no_worst_ends_the_stage_at_the_next_look():
    found = assess(claim(), DESIGN, gains([None, *around(1, 19)]))
    assert (found.verdict, found.final, found.units) == ("INCONCLUSIVE", True, 10)


@pytest.mark.parametrize(("bar", "final"), [(0, False), (-1, True)])
def test_an_open_guard_goes_on_and_a_broken_one_stops(bar, final):
    units = pairs([{"m": m, "g": m - 1} for m in around(1, 10)], [{"m": 0, "g": 0}] * 10)
    assert assess(claim(guards=(Condition("g", "<=", bar),)), DESIGN, units).final == final


def test_looks_are_on_where_the_run_is_big_enough():
    assert [designs(claim(), n, 1, 1)[0].looks for n in (10, 12, 25)] == [(), (10,), (15, 20)]
    assert designs(claim(), 25, 1, 1, looks=False)[0].looks == ()
    assert designs(claim(test="point"), 25, 1, 1)[0].looks == ()


def test_no_look_is_below_the_floor_at_its_own_level():
    assert designs(claim(scale="pass^k"), 25, 1, 1)[0].looks == (20,)
    assert designs(claim(0.9, control=None, scale="binary"), 60, 1, 1)[0].looks == (48,)
    assert [stage.looks for stage in designs(claim(), 20, 4, 1)] == [(16,), (12, 16)]
