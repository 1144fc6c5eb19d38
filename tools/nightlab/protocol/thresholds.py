"""Reading the thresholds in an English sentence, such as "at least 2 points higher"."""

import re
from dataclasses import dataclass
from typing import Literal

from nightlab.protocol.spelling import plain_digits

Bound = Literal["least", "most"]
Move = Literal["up", "down", "better", "worse"]

_GROUPED = r"[1-9]\d{0,2}(?:,\d{3})+(?!\d)(?:\.\d+)?"
# Digits inside a name (H1, F1, top-5, pass@1, 7B, 5-fold, 2nd) are no number.
_NUMBER = re.compile(
    r"(?<![\w.@^])(?<!\w-)(?<!\d,)(?P<sign>[-−–+]?)\$?"
    rf"(?P<digits>(?>{_GROUPED}|\d+(?:[.,]\d+)?|\.\d+)(?:e[-−+]?\d{{1,3}})?+)"
    r"(?!(?:st|nd|rd|th|b|d)\b|-(?:fold|shot|bit|way|layer)|[_\d]|\.\d)"
    r"(?:[\s-]?(?P<unit>(?:percentage |% ?)?(?:points?|pts?)\b|pp\b|%|per ?cent\b|[x×](?!\w)"
    r"|times\b|(?:ms|milliseconds?|s|secs?|seconds?|mins?|minutes?)\b))?"
)
_UNITS = (
    (r"point|pt|pp", "points"),
    (r"%|per", "%"),
    (r"x|×|times", "x"),
    (r"ms|milli", "ms"),
    (r"min", "min"),
    (r"s", "s"),
)
# Scripts that put no space between a word and a number.
_UNSPACED = re.compile(r"[\u0e00-\u0eff\u3000-\ud7af]+")
_CLAUSE_END = re.compile(r"[.,;](?:\s|$)|\s(?:and|but|while|whereas)\s")
_REFUTING = re.compile(r"no-go|refuted|rejected|falsified|inconclusive|fails? (?:if|when)")
# Numbers that describe the method and not the result.
_METHOD_BEFORE = re.compile(r"(?:\b(?:p|n|alpha|\u03b1|seeds?|power)\s*(?:[<=≤]+|of)?\s*)$")
_METHOD_AFTER = re.compile(
    r"\s*(?:(?:fresh|random|paired|independent) )?"
    r"(?:seeds?|runs?|trials?|units?|folds?|repeats?|confidence|ci|interval|power)\b"
)

_FILLER = r"(?:\s*\b(?:a|an|of|by|about|is|factor)\b)*\s*$"
_FIRM: dict[Bound, str] = {
    "least": r"at least|>=?|≥|\bminimum|\bmin\.?",
    "most": r"at most|<=?|≤|\bmaximum|\bmax\.?|up to",
}
_NEGATABLE: dict[Bound, str] = {
    "least": r"\b(?:(?:more|greater|higher|larger) than(?: or equal to)?|above|over|exceeds?)",
    "most": r"\b(?:(?:less|lower|fewer|smaller) than(?: or equal to)?|below|under)",
}
_TRAILING: dict[Bound, str] = {
    "least": r"\bor (?:more|higher|above|greater)\b",
    "most": r"\bor (?:less|lower|below|fewer)\b",
}
_OPPOSITE: dict[Bound | None, Bound] = {"least": "most", "most": "least", None: "most"}
_NEGATION = re.compile(
    r"\b(?:not|never|cannot|without \w+ing)\b|n['’]t|\bno (?:$|more|less|worse|\w+er\b)"
)
_MOVE = re.compile(
    r"(?<!the )(?<!or )\b(?:"
    r"(?P<better>better|improv\w+|beats?|outperform\w*|gains?|wins?|faster|speed-?ups?|cheaper"
    r"|ahead|more (?:accurate|efficient))"
    r"|(?P<worse>worse\w*|degrad\w+|loses?|losing|hurts?|slower|slowdown|behind|trails?"
    r"|regress(?:es)?|less (?:accurate|efficient))"
    r"|(?P<up>higher|more|greater|larger|longer|above|increas\w+|rais\w+|ris(?:e|es|ing)|grows?"
    r"|exceeds?|lifts?|boosts?|adds?|up|overhead)"
    r"|(?P<down>lower\w*|less|fewer|smaller|shorter|below|under|decreas\w+|reduc\w+|drop(?:s|ping)?"
    r"|falls?|cuts?|shrinks?|declines?|saves?|down))\b(?! (?:bound|end|limit|confidence))"
)
_COMPARED_WITH = re.compile(r"\b(?:than|the|on|over|against|with|vs|versus|to|when|for)\b")


@dataclass(frozen=True)
class Threshold:
    """One number, with what the words around it say of it."""

    size: float
    negative: bool
    unit: str
    """`%`, `points`, `x`, `ms`, `s`, `min`, or empty."""
    bound: Bound | None
    move: Move | None
    margin: bool
    """Whether it is a loss that is tolerated, as in "within 1 point"."""
    share: bool
    """Whether it is a part of something, as in "90% of the control"."""
    clause: str


def read(criterion: str) -> list[Threshold]:
    """The thresholds for success. Those for failure count, reversed, if there are no others."""
    clauses = _CLAUSE_END.split(
        _UNSPACED.sub(" ", re.sub(r"[*`]", "", plain_digits(criterion).lower()))
    )
    stated = [t for clause in clauses if not _REFUTING.search(clause) for t in _read(clause)]
    return stated or [t for clause in clauses for t in _read(clause, refuting=True)]


def _read(clause: str, *, refuting: bool = False) -> list[Threshold]:
    numbers = list(_NUMBER.finditer(clause))
    starts = [0, *(number.end() for number in numbers)]
    ends = [*(number.start() for number in numbers[1:]), len(clause)]
    found = []
    for number, start, end in zip(numbers, starts, ends, strict=False):
        before, after = clause[start : number.start()][-200:], clause[number.end() : end][:200]
        if not _METHOD_BEFORE.search(before) and not _METHOD_AFTER.match(after):
            found.append(_threshold(number, before, after, refuting))
    return found


def _threshold(number: re.Match[str], before: str, after: str, refuting: bool) -> Threshold:
    bound, lead = _bound(before, after)
    move = _move(lead, after)
    margin = bound != "least" and bool(
        re.search(r"within\s*[±]?\s*$|no worse|non-?inferior|toleran", before)
        or (move is None and "margin" in before + after)
    )
    return Threshold(
        size=_size(number["digits"]),
        negative=number["sign"] not in ("", "+"),
        unit=next(
            (unit for pattern, unit in _UNITS if re.search(pattern, number["unit"] or "")), ""
        ),
        bound=_OPPOSITE[bound] if refuting else bound,
        move=move,
        margin=margin,
        share=bool(re.match(r"\s*of\b", after)),
        clause=number.string,
    )


def _size(digits: str) -> float:
    comma = "" if re.match(_GROUPED, digits) else "."
    return float(digits.replace(",", comma).replace("−", "-"))


def _bound(before: str, after: str) -> tuple[Bound | None, str]:
    """Whether the number is a floor or a ceiling, and the words that lead up to that."""
    for bound, words in _FIRM.items():
        if match := re.search(f"(?:{words}){_FILLER}", before):
            return bound, before[: match.start()]
    for bound, words in _NEGATABLE.items():
        if match := re.search(f"(?:{words}){_FILLER}", before):
            lead = before[: match.start()]
            return (_OPPOSITE[bound] if _NEGATION.search(lead) else bound), lead
    trailing = (bound for bound, words in _TRAILING.items() if re.search(words, after))
    return next(trailing, None), before


def _move(lead: str, after: str) -> Move | None:
    """The direction named just after the number ("2 points lower"), or else last before it."""
    close = _COMPARED_WITH.split(after, maxsplit=1)[0]
    named = [*_MOVE.finditer(lead), *list(_MOVE.finditer(close))[:1]]
    moves: tuple[Move, ...] = ("better", "worse", "up", "down")
    return next((move for move in moves if named and named[-1][move]), None)
