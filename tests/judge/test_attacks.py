import pytest

from nightlab.judge import sealing
from nightlab.judge.checks import attacks, families
from support.judging import around, claim, gains, pairs


def judged(first, again=(), *, of=None, units=8):
    (sealed,) = sealing.seal([of or claim()], [], slot=1, claims=1, expect=None, units=units)
    return sealed, sealing.judge(sealed, {"first": first, "replication": again}.get)


def test_the_next_look_follows_the_stages():
    won = gains(around(1, 12))
    assert sealing.next_look(*judged([], units=20)) == ("first", 12)
    assert sealing.next_look(*judged(gains(around(0.04, 12)), units=20)) == ("first", 16)
    assert sealing.next_look(*judged(won, units=20)) == ("replication", 12)
    assert sealing.next_look(*judged(won, won, units=20)) is None


@pytest.mark.parametrize(
    ("again", "status", "words"),
    [
        (around(1, 8), "passed", "and then 1 ["),
        (around(-1, 8), "failed", "reversed"),
        (around(0, 8), "failed", "not repeated"),
        (around(1, 3), "unchecked", "not completed"),
    ],
)
def test_replication_minds_the_direction(again, status, words):
    found, detail = attacks.replication(judged(gains(around(1, 8)), gains(again))[1])
    assert found == status
    assert words in detail


@pytest.mark.parametrize(
    ("sham", "status"),
    [
        (around(0, 8, spread=0.2), "passed"),
        (around(0.3, 8), "failed"),
        (around(0.9, 8, spread=5), "failed"),
        (around(0.1, 8, spread=5), "unchecked"),
        ([None, *around(0, 7)], "failed"),
    ],
)
def test_a_placebo_must_be_ruled_out(sham, status):
    units = [
        {**unit, "sham": None if score is None else {"m": score}}
        for unit, score in zip(gains(around(1, 8)), sham, strict=True)
    ]
    assert attacks.placebo(judged(units)[1], units, "sham")[0] == status


def test_where_lower_is_better_the_bound_and_the_floor_turn_round():
    loss, units = claim(direction="<="), pairs([0.2, 0.3], [0.8, 0.9])
    assert [attacks.plausible(loss, units, b)[0] for b in (0.1, 0.25)] == ["passed", "failed"]
    assert [attacks.control_floor(loss, units, f)[0] for f in (1, 0.5)] == ["passed", "failed"]


def test_a_constant_control_is_no_shortcut():
    outputs = [{"new": seed, "old": 0} for seed in range(5)]
    assert attacks.seed_matters(claim(), outputs)[0] == "passed"
    assert attacks.seed_matters(claim(arm="old"), outputs)[0] == "failed"


@pytest.mark.parametrize(
    ("before", "in_doubt", "status"),
    [(5, True, "passed"), (6, True, "unchecked"), (9, True, "failed"), (9, False, "unchecked")],
)
def test_a_regression_fails_only_if_changed_code_may_explain_the_gain(before, in_doubt, status):
    units = pairs(around(8, 8), around(5, 8, spread=0.2))
    earlier = {1: around(before, 8), 2: around(5, 8)}
    found = attacks.regression(judged(units, units)[1], units, earlier, code_in_doubt=in_doubt)
    assert found[0] == status
    assert found[1].startswith("regression:") == (status != "passed")


@pytest.mark.parametrize(
    ("reviewer", "worker", "allowed"),
    [
        ("gpt-5-2026-01-01", "claude-opus-5", True),
        ("qwen2.5-coder:7b", "o3-mini", True),
        ("us.anthropic.claude-haiku-5-v1:0", "opus", False),
        ("openai/gpt-oss-120b", "o4-mini", False),
        ("DeepSeek-R1-Distill-Qwen-32B", "qwen3", False),
        ("openai/house-model", "claude-opus-5", False),
        ("gemini-3-pro", "dolphin", False),
    ],
)
def test_a_reviewer_must_be_known_to_be_of_another_family(reviewer, worker, allowed):
    assert (families.objection(reviewer, [worker]) is None) == allowed
