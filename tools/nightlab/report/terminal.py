"""Findings as plain lines, for a terminal or a briefing."""

from collections.abc import Iterable

from nightlab.judge.results import HypothesisResult


def findings(hypotheses: Iterable[HypothesisResult]) -> str:
    return "\n".join(
        f"{each.id}  {each.verdict}  {each.finding}  {each.statement}\n    {each.reason}"
        for each in hypotheses
    )
