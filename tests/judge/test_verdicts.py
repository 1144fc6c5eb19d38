import pytest

from nightlab.judge.predictions import PredictedInterval, ProbabilityForecast, brier_score, coverage
from nightlab.judge.stage import assess
from nightlab.judge.types import Check, Design
from nightlab.judge.verdicts import finding, of_experiment, of_hypothesis, published
from support.judging import around, claim, gains

GO, NO_GO, OPEN, UNFINISHED = (
    assess(claim(), Design(10, 0.025), gains(around(centre, count)))
    for centre, count in [(1, 10), (-1, 10), (0, 10), (1, 9)]
)


@pytest.mark.parametrize(
    ("first", "replication", "verdict", "words"),
    [
        (GO, GO, "GO", "replicated"),
        (GO, None, "INCONCLUSIVE", "not completed"),
        (GO, UNFINISHED, "INCONCLUSIVE", "not completed"),
        (GO, OPEN, "INCONCLUSIVE", "did not confirm"),
        (GO, NO_GO, "INCONCLUSIVE", "reversed"),
        (NO_GO, None, "NO-GO", "misses"),
        (OPEN, GO, "INCONCLUSIVE", "both sides"),
    ],
)
def test_only_a_replicated_go_is_published(first, replication, verdict, words):
    found, reason = published(first, replication)
    assert found == verdict
    assert words in reason


@pytest.mark.parametrize(
    ("verdicts", "experiment", "hypothesis"),
    [
        ([], "INCONCLUSIVE", "INCONCLUSIVE"),
        (["GO", "GO"], "GO", "GO"),
        (["GO", "NO-GO"], "GO", "NO-GO"),
        (["GO", "INCONCLUSIVE"], "GO", "INCONCLUSIVE"),
        (["NO-GO", "INCONCLUSIVE"], "INCONCLUSIVE", "NO-GO"),
        (["NO-GO", "NO-GO"], "NO-GO", "NO-GO"),
    ],
)
def test_arms_are_alternatives_and_experiments_must_all_hold(verdicts, experiment, hypothesis):
    assert (of_experiment(verdicts), of_hypothesis(verdicts)) == (experiment, hypothesis)


@pytest.mark.parametrize(
    ("verdict", "clean"), [("GO", "SUPPORTED"), ("NO-GO", "REFUTED"), ("INCONCLUSIVE", "UNCERTAIN")]
)
def test_only_a_failed_check_holds_a_finding_back(verdict, clean):
    checks = [Check("caps", status, "") for status in ("passed", "unchecked", "not applicable")]
    assert finding(verdict, "Why.", checks) == (clean, "Why.")
    held, reason = finding(verdict, "Why.", [*checks, Check("drift", "failed", "It moved.")])
    assert held == "UNCERTAIN"
    assert reason.endswith("The check `drift` failed: It moved.")


def test_predictions_are_scored():
    assert brier_score(
        [ProbabilityForecast(0.9, True), ProbabilityForecast(0.7, False)]
    ) == pytest.approx(0.25)
    assert coverage([PredictedInterval(0, 1, observed) for observed in (0, 0.5, 1, 2)]) == 0.75
    assert (brier_score([]), coverage([])) == (None, None)
