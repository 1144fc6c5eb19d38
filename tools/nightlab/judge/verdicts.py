"""From the stages of a claim to a published verdict, and from that to a finding."""

from collections.abc import Iterable, Sequence

from nightlab.contract.phases import Finding, Verdict
from nightlab.judge.types import Assessment, Check

_FINDINGS: dict[Verdict, Finding] = {
    "GO": "SUPPORTED",
    "NO-GO": "REFUTED",
    "INCONCLUSIVE": "UNCERTAIN",
}


def published(first: Assessment, replication: Assessment | None) -> tuple[Verdict, str]:
    """A GO stands only if it is repeated on fresh units."""
    if first.verdict != "GO":
        return first.verdict, first.reason
    if replication is None or not replication.final:
        return "INCONCLUSIVE", "The first stage gave GO, but its replication was not completed."
    if replication.verdict == "GO":
        return "GO", f"{first.reason} It replicated on fresh units."
    outcome = "reversed it" if replication.verdict == "NO-GO" else "did not confirm it"
    reason = f"The first stage gave GO, but the replication {outcome}. {replication.reason}"
    return "INCONCLUSIVE", reason


def of_experiment(verdicts: Iterable[Verdict]) -> Verdict:
    """Arms are alternatives: one GO is enough, and NO-GO needs them all."""
    return _combine(verdicts, if_any="GO", if_all="NO-GO")


def of_hypothesis(verdicts: Iterable[Verdict]) -> Verdict:
    """Experiments must all hold: one NO-GO is enough, and GO needs them all."""
    return _combine(verdicts, if_any="NO-GO", if_all="GO")


def finding(verdict: Verdict, reason: str, checks: Sequence[Check]) -> tuple[Finding, str]:
    """A failed check keeps a claim from being supported, and from being refuted too."""
    objections = [
        f"The check `{check.name}` failed: {check.detail.rstrip('.')}."
        for check in checks
        if check.status == "failed"
    ]
    if not objections:
        return _FINDINGS[verdict], reason
    return "UNCERTAIN", " ".join([reason, *objections] if verdict == "INCONCLUSIVE" else objections)


def _combine(verdicts: Iterable[Verdict], *, if_any: Verdict, if_all: Verdict) -> Verdict:
    seen = set(verdicts)
    if if_any in seen:
        return if_any
    return if_all if seen == {if_all} else "INCONCLUSIVE"
