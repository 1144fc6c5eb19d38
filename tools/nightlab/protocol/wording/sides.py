"""Whether a criterion may speak of the control, where a gate speaks of the treatment."""

import re
from collections.abc import Collection

_CONTROL = r"(?<![a-z])(?:control|baseline)s?(?![a-z])"
_OURS = r"ours?|mine|treatment|new|proposed"
_COMPARES = (
    r"(?:\b(?:than|over|against|vs|versus|above|below|behind|minus|times|from|ahead of|as"
    r"|(?:compared|relative|comparison|respect|difference|gap|ratio) (?:to|with)"
    r"|improv\w+(?: \w*on)?|beat(?:s|ing)?|(?:outperform|surpass|exceed|match|trail)\w*)"
    r"|\d\S{0,12}(?: \w+){0,2} (?:of|under)|\d[x×]|\s[-−/]|[<>≤≥]=?) ?"
    r"(?:(?:that|those|the \S+(?: \S+)?) of |(?:it is )?(?:in|for|with) )?(?:the |an? |our )?"
)
_MODIFIERS = rf"(?:(?!(?:the|in|for|with|when|seeds|runs|trials|{_OURS})\b)\S{{1,40}} ){{0,2}}?"
_CONTROL_COMPARED_WITH = re.compile(rf"{_COMPARES}{_MODIFIERS}\S{{0,40}}?{_CONTROL}")
# "Without mixup, accuracy is lower" may tell of either arm, unlike "without losing accuracy".
_ABLATION = re.compile(
    r"without (?!(?:los|hurt|harm|increas|rais|add|slow|sacrific|us)ing\b|any\b)"
)


def control_is_subject(clause: str, treatments: Collection[str]) -> bool | None:
    """True if it may be, False if it is only compared with, and None if the words do not tell."""
    rest, compared = _CONTROL_COMPARED_WITH.subn(" ", clause)
    if re.search(_CONTROL, rest):
        return True
    if compared:
        return False
    names = ("[ _-]?".join(map(re.escape, re.split("[_-]", t.lower()))) for t in treatments)
    return bool(re.search(rf"{_COMPARES}\b(?:{'|'.join([_OURS, *names])})\b", clause)) or None


def opens_with_an_ablation(criterion: str) -> bool:
    return bool(_ABLATION.match(criterion))
