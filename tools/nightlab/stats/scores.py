"""Scores for repeated attempts and for forecasts."""

from math import comb

from nightlab.stats._inputs import Numbers, as_sample, require, require_counts


def pass_hat_k(n: int, c: int, k: int) -> float:
    """The chance that `k` reruns, drawn from `n` with `c` successes, all succeed."""
    _require_reruns(n, c, k)
    return comb(c, k) / comb(n, k)


def pass_at_k(n: int, c: int, k: int) -> float:
    """The chance that at least one of `k` reruns, drawn from `n` with `c` successes, succeeds."""
    _require_reruns(n, c, k)
    return 1 - comb(n - c, k) / comb(n, k)


def brier(forecasts: Numbers, outcomes: Numbers) -> float:
    """The mean squared error of probabilities: 0 is perfect, and always saying 0.5 scores 0.25."""
    said, happened = as_sample("forecasts", forecasts), as_sample("outcomes", outcomes)
    require(len(said) == len(happened), "`forecasts` and `outcomes` must be of the same length.")
    require(said.min() >= 0 and said.max() <= 1, "`forecasts` must be from 0 to 1.")
    require(set(happened) <= {0, 1}, "`outcomes` must be 0 or 1.")
    return float(((said - happened) ** 2).mean())


def _require_reruns(n: int, c: int, k: int) -> None:
    require_counts(n=n, c=c, k=k)
    require(c <= n, f"There cannot be {c} successes in {n} reruns.")
    require(1 <= k <= n, f"`k` must be from 1 to the number of reruns, {n}, not {k}.")
