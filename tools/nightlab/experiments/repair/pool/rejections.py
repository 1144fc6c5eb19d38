"""Why a candidate is turned away. The first reason found is the one logged."""

from typing import Literal

Category = Literal[
    "historical_firewall_breach", "other", "provenance_missing", "provenance_tampered",
    "treatment_leakage", "hash_mismatch", "duplicate_mutation", "duplicate_diff",
    "duplicate_config", "baseline_failure", "mutation_no_effect", "reference_repair_failure",
    "reset_failure", "infrastructure_failure", "evaluator_failure", "ambiguous",
]  # fmt: skip
Repairability = Literal[
    "REPAIRABLE", "UNREPAIRABLE", "AMBIGUOUS", "EVALUATOR_FAILURE", "INFRASTRUCTURE"
]

REPAIRABILITY: dict[Category | None, Repairability] = {
    None: "REPAIRABLE",
    "infrastructure_failure": "INFRASTRUCTURE",
    "ambiguous": "AMBIGUOUS",
    "evaluator_failure": "EVALUATOR_FAILURE",
    "reference_repair_failure": "UNREPAIRABLE",
    "mutation_no_effect": "UNREPAIRABLE",
}
"""By rejection, where tests decided it. None is an admitted candidate."""


class Rejected(Exception):
    def __init__(self, category: Category, reason: str) -> None:
        super().__init__(f"{category}: {reason}")
        self.category, self.reason = category, reason
