import pytest

from nightlab.contract.errors import LabError
from nightlab.record.view import View
from nightlab.report import prose
from support import reporting


@pytest.fixture
def past(tmp_path_factory):
    return reporting.eventful(tmp_path_factory)


def check(study, text, **options):
    prose.check(View(study.root), f"A first line.\n\n{text}\n", "draft.md", **options)


def refusal(study, text, **options):
    with pytest.raises(LabError) as refused:
        check(study, text, **options)
    return str(refused.value)


def estimate(study, name, stage="first"):
    return study.results()[name]["claims"][0][stage]["gate"]["estimate"]


def test_references_are_filled_from_the_record(past):
    def filled(text):
        check(past, text)
        return prose.filled(View(past.root), prose.Prose(text, runs=3))

    first, again = estimate(past, "H1"), estimate(past, "H1", "replication")
    assert filled("{{H1.verdict}} {{ H2.finding }} {{H1.units}}") == "GO REFUTED 8"
    assert filled("{{r1.H3.verdict}} {{r001.H3.verdict}} {{H3.verdict}}") == "NO-GO NO-GO GO"
    for name, value in {
        "H1.estimate": first["value"],
        "exp01.treatment.replication.estimate": again["value"],
        "exp01.treatment.mean": first["arm_mean"],
        "exp01.control.mean": first["control_mean"],
        "exp01.control.replication.mean": again["control_mean"],
    }.items():
        assert float(filled(f"{{{{{name}}}}}").rstrip("x")) == pytest.approx(value, abs=0.0006)
    ends = map(float, filled("{{H1.interval}}").strip("[]").split(","))
    assert list(ends) == pytest.approx([first["low"], first["high"]], abs=0.0006)
    assert filled("{{H1.guard.score.verdict}}") == "GO"


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ("{{H1.estimat}}", "The nearest is `{{H1.estimate}}`"),
        ("{{H2.replication.estimate}}", "names no result"),
        ("{{ 7 * 7 }}", "names no result"),
        ("{{H1.estimate}", "two braces on each side"),
        ("{H1.estimate}", "two braces on each side"),
    ],
)
def test_a_reference_to_nothing_is_refused_with_its_line(past, text, hint):
    said = refusal(past, text)
    assert said.startswith("draft.md:3: ")
    assert hint in said


def test_prose_is_never_a_template(past):
    text = "{% for x in y %}{# z #}"
    check(past, text)
    assert prose.filled(View(past.root), prose.Prose(text, runs=3)) == text


UNSOURCED = (
    "The score rose to 0.666.",
    "It is 43.7% better.",
    "It is **43.7**% better.",
    "A 3.4x speed-up.",
    "It gained 14 points.",
    "It won by 7.",
    "It won in 7 of 8 units.",
    "We found p = 0.0004.",
    "We found `p=0.0004`.",
    "It gave `score=0.666`.",
    "It took 340ms.",
    "Score 7.77 is the best.",
    "It scored .666 in all.",
    "It handled 12,345 requests.",
    "| treatment | 0.666 |",
    "```score: 0.666```",
    "It rose 4&#51;.7%.",
    "The gain is in [0.15, 0.25].",
    "It was 3e-7.",
    "It reached a BLEU of 27.3.",
    "It reached BLEU 27.3.",
    "It went 0.1-0.666.",
    "It had run 4.4x faster.",
    "It is 95% accurate.",
    "It is 8 points ahead.",
    "It reached 100%.",
)


@pytest.mark.parametrize("text", UNSOURCED)
def test_a_figure_that_the_record_lacks_is_refused_with_its_line(past, text):
    said = refusal(past, text)
    assert said.startswith("draft.md:3: ")
    assert "no figure that the record holds" in said


NOT_RESULTS = (
    "On 2026-03-14 at 14:35, and on 14 March 2026 (March 14).",
    "See Smith et al. (2019), pp. 112-119, arXiv:2101.00345v2.",
    "See doi:10.1234/abc.567 [12], [13, 14].",
    "Nature 521(7553): 436-444, https://example.invalid/2024/0.77 and Table 14.",
    "Python 3.11 and numpy 2.1 ran v1.4 of it, and 0.12.3 of that.",
    "It ran with Claude 4.5 and GPT-4.1 on ResNet-50.",
    "Trial 20260101T1200-4821 of exp01 in run 14, seed 98765, commit 3fa9c77, H1, a 70B model.",
    "12. The twelfth point.\n13) The next.\n\n## 14.1 A section",
    "There are 3 hypotheses, and the gate was 1.2x, or 10% for the other.",
    "The control ran with 0.52, and the treatment with 0.57.",
    "Next, try `--lr 3e-4` and `dropout=0.35`, at a 5% error budget.",
    "I predicted [0.15, 0.25].",
    "The 95% interval rests on 8 units.",
)


@pytest.mark.parametrize("text", NOT_RESULTS)
def test_dates_citations_versions_ids_and_settings_are_not_results(past, text):
    check(past, text)


def test_a_held_figure_may_be_typed_and_rounded_but_only_as_it_is(past):
    loss, ratio = estimate(past, "H2")["value"], estimate(past, "H1")["value"]
    check(past, f"H2 changed by {loss:.3f}, a loss of {-loss:.1%}. H1 is {ratio - 1:.1%} better.")
    assert "no figure" in refusal(past, f"H2 changed by +{-loss:.4f}.")
    assert "holds for H1" in refusal(past, f"H1 changed by {loss:.4f}.")


def test_a_single_trials_score_may_be_typed_of_a_trial(past):
    score = past.events("trial.done")[0]["data"]["scores"]["score"]
    check(past, f"One smoke trial gave {score}.")
    assert "no figure" in refusal(past, f"The control reaches {score:.7f}.")


@pytest.mark.parametrize(
    "text",
    [
        "H2 is GO.", "**H2**: SUPPORTED", "H2 was clearly supported.", "H1 and H2 are confirmed.",
        "We got NO-GO for H1.", "H1 is not supported.", "H3 is SUPPORTED.", "| H2 | GO |",
        "In run 1, H3 was GO.", "H9 is GO.", "H2 is\nGO, and would be again.",
    ],
)  # fmt: skip
def test_a_verdict_that_contradicts_the_record_is_refused(past, text):
    assert "contradicts the record" in refusal(past, text)


@pytest.mark.parametrize(
    "text",
    [
        "H1 is GO and SUPPORTED, and H2 is NO-GO.", "GO for H1, NO-GO for H2.",
        "Unlike H1, H2 is refuted.", "H2 is not supported.", "In run 1, H3 was NO-GO.",
        "I predicted GO for H2.", "If H3 were tested again, it could be SUPPORTED.",
        "Against the earlier gate H3 is NO-GO.", "H2 used a supported format.",
    ],
)  # fmt: skip
def test_a_true_or_a_supposed_verdict_passes(past, text):
    check(past, text)


def test_a_verdict_that_nothing_has_is_refused(past):
    assert "No hypothesis is INCONCLUSIVE" in refusal(past, "The result is INCONCLUSIVE.")


@pytest.mark.parametrize(
    "hedge", ["is promising", "seems to help", "may help", "Looks\nlike a win"]
)
def test_a_hedge_is_refused_only_in_a_claim(past, hedge):
    check(past, f"It {hedge}.")
    assert "hedges" in refusal(past, f"It {hedge}.", claims=True)


def test_a_flat_claim_passes(past):
    check(past, "- **H2**: In May it could not clear its gate: {{H2.result}}.", claims=True)


def test_every_fault_is_named_at_once(past):
    lines = refusal(past, "{{H1.oops}}\n\nIt is 43.7% better.\nH2 is GO.").splitlines()
    assert [line.split(" ")[0] for line in lines] == ["draft.md:3:", "draft.md:5:", "draft.md:6:"]


@pytest.mark.parametrize("piece", ["0.52 ", "7.7 ", "9", "H1 GO ", "{{a}}", "_", "1."])
def test_prose_up_to_the_limit_is_answered_and_beyond_it_refused(past, piece):
    text = piece * (prose.MAX_CHARACTERS // len(piece) - 20)
    assert len(refusal(past, f"{text}\n\n{{{{no}}}}").splitlines()) <= 10
    assert "limit of 64 KB" in refusal(past, text * 2)
