"""The project's budget for a false GO, and each confirmation's share of it."""

PROJECT_BUDGET = 0.05
REPLICATION_LEVEL = 0.025
LEAN_REPLICATION_LEVEL = 0.2
"""With the project's 5% on a first stage, it bounds a false SUPPORTED by 1%."""


def slot_level(j: int) -> float:
    """The one-sided level of the j-th seal, from 1. The levels of all seals sum to the budget."""
    return PROJECT_BUDGET / (j * (j + 1))


def spent(seals: int) -> float:
    """The sum of the first `seals` levels."""
    return PROJECT_BUDGET * seals / (seals + 1)
