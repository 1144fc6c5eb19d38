"""Claims and observations for tests of the judge."""

from dataclasses import replace

from nightlab.judge.types import Claim, Condition


def claim(value=0.0, direction=">=", of="difference", **changes):
    """That `new` beats `old` on the metric `m`."""
    return replace(Claim("H1", "e1", "new", "old", Condition("m", direction, value, of)), **changes)


def around(centre, count, spread=0.1):
    """Values with no skew, whose mean over any even count is `centre`."""
    return [centre + spread * (-1) ** index for index in range(count)]


def pairs(new, old):
    """None is a failed arm."""
    return [{"new": _scores(a), "old": _scores(b)} for a, b in zip(new, old, strict=True)]


def gains(differences):
    return pairs(differences, [0.0] * len(differences))


def alone(values):
    return [{"new": _scores(value)} for value in values]


def _scores(value):
    return value if value is None or isinstance(value, dict) else {"m": value}
