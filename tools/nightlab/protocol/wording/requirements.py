"""Reading the thresholds in an English sentence, such as "at least 2 points higher"."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Literal

from nightlab.protocol.wording import clauses, sides, vocabulary
from nightlab.protocol.wording.clauses import Clause

Bound = Literal["least", "most"]
Move = Literal["up", "down", "better", "worse"]

_UNITS = {
    "points": r"(?:percentage |% ?|absolute )?(?:points?|pts?)|pp",
    "%": r"%|per ?cent",
    "x": r"[x×]|times|fold",
    "basis": r"basis points?",
    "physical": r"[mk]?ev|[ncmk]m|[mk]?wh?|[mk]?j|[kmg]hz|[mk]g|kcal|cents?",
    **vocabulary.UNITS,
}
_GROUPED = r"[1-9]\d{0,2}(?:,\d{3})+(?!\d)(?:\.\d+)?"
# Digits inside a name (H1, F1, top-5, pass@1, 7B, 5-fold, 2nd) are no number.
_NUMBER = re.compile(
    r"(?<![\w.@^])(?<!\w-)(?<!\d,)(?P<sign>[-−–+]?)\$?"
    rf"(?P<digits>(?>{_GROUPED}|\d+(?:[.,]\d+)?|\.\d+)(?>(?:e[-−+]?\d{{1,3}})?))"
    r"(?!(?:st|nd|rd|th|b|d)\b|-(?:fold|shot|bit|way|layer)|[_\d]|\.\d)"
    rf"(?:[\s-]?(?P<unit>{'|'.join(_UNITS.values())})(?![\w/]))?"
)
_REFUTING = re.compile(r"no-go|refuted|rejected|falsified|inconclusive|fails? (?:if|when)|failure:")
_THE_SAME_FIGURE = re.compile(
    r"\b(?:it|otherwise|anything|gain|difference|effect|improvement|interval)\b"
    r"|(?:if|when|at|go) (?:below|under|less|above|over|more|not|[<>≤≥])"
)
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
    "least": r"\b(?:(?:more|greater|higher|larger|longer) than(?: or equal to)?|above|over"
    r"|exceed(?:s|ing)?)",
    "most": r"\b(?:(?:less|lower|fewer|smaller) than(?: or equal to)?|below|under)",
}
_TRAILING: dict[Bound, str] = {
    "least": r"\bor (?:more|higher|above|greater)\b",
    "most": r"\bor (?:less|lower|below|fewer)\b",
}
_OPPOSITE: dict[Bound | None, Bound] = {"least": "most", "most": "least", None: "most"}
_NEGATION = re.compile(
    r"\b(?:not|never|neither|cannot|without (?:\w+ )?\w+ing)\b|n['’]t"
    r"|^(?:with |at )?no\b|^without\b|\bno (?:$|more|less|worse|\w+er\b)"
)
_MOVE = re.compile(
    r"(?<!\bthe )(?<!\bor )\b(?:"
    r"(?P<better>better|improv\w+|beats?|outperform\w*|gains?|wins?|faster|quicker|speed-?ups?|cheaper"
    r"|ahead|more (?:accurate|efficient))"
    r"|(?P<worse>worse\w*|degrad\w+|loses?|losing|hurts?|slower|slowdown|behind|trails?"
    r"|regress(?:es|ion)?|less (?:accurate|efficient))"
    r"|(?P<up>higher|more|greater|larger|longer|above|increas\w+|rais\w+|ris(?:e|es|ing)|grows?"
    r"|exceeds?|lifts?|boosts?|adds?|up|overhead)"
    r"|(?P<down>lower\w*|less|fewer|smaller|shorter|below|under|decreas\w+|reduc\w+|drop(?:s|ping)?"
    r"|falls?|cuts?|shrinks?|declines?|saves?|down))\b(?! (?:bound|end|limit|confidence))"
)
_COMPARED_WITH = re.compile(r"\b(?:than|the|on|over|against|with|vs|versus|to|when|for)\b")
_CONTROL = r"(?:control|baseline|original|reference|\w+['’]s\b)"
_CHANGE = re.compile(
    r"\b(?:by|difference|gap|delta|minus|margin|gain|improvement|reduction"
    r"|(?:drop|increase) (?:of|in))\b|δ|\s[-−]\s|(?:control|baseline)(?:['’]s)? ?[-+]"
)
_REACHING = re.compile(r"\b(?:reach\w*|achiev\w+|hits?|attains?|to)\b")
_STEADY = re.compile(r"\b(?:stays?|remains?|unchanged|maintain\w*|preserv\w+|acceptable)\b")
_SAME_METRIC = re.compile(r"\b(?:at|with|for) (?:the same|equal|similar) (?!data|seed|split|set)")
_HOLDS = re.compile(
    rf"{_STEADY.pattern}|{_NEGATION.pattern}|\b(?:must|should|still|match\w*|identical|equals?)\b"
)
_METHOD = re.compile(
    r"^(?:on|over|across|against|as|in|per|than|versus|vs|which|where|that is|otherwise)\b"
    r"(?!.*\b(?:each|every|all|both)\b)"
    r"|\b(?:averaged|measured|evaluated|computed|compared|reported|paired|seeds|significan\w+"
    r"|fixed|confidence|(?:the same|equal) (?:data|seed|split|set|(?:\w+ )?budget)\w*)\b"
)
_CONTENT = re.compile(r"\b(?!with\b|using\b|after\b)\w{4}")
_NO_SUBJECT = re.compile(
    r"(?:is|it|stays?|remains?|reach\w*|ends?|must|does|never|by|to|with a margin)\b"
)
_IN_PARTS = re.compile(r"\b(?:on|for|in|across|at) (?:every|each|all|both|any)\b")
_EVERY = re.compile(
    r"\b(?:never|always|(?:every|each|all|any)(?: \w+){0,3} (?:seed|run|trial)s?)\b"
)


@dataclass(frozen=True)
class Requirement:
    """One condition, with what the words around its number say of it."""

    clause: str
    subject: str
    """The words among which its metric is named."""
    size: float = 0
    negative: bool = False
    unit: str = ""
    """A key of `_UNITS`, or empty."""
    bound: Bound | None = None
    move: Move | None = None
    form: Literal["level", "change", "margin", "share"] = "change"
    """As in "at least 0.9", "2 points higher", "within 1 point" and "90% of the control's"."""
    start: float | None = None
    """The 0.7 of "from 0.7 to 0.8"."""
    firm: bool = True
    """False if the words may be no condition at all, or only one of several that would do."""
    worded: bool = False
    """Whether it has no number, as in "latency does not increase"."""
    of_control: bool = False
    """Whether it may be said of the control, as in "the baseline is 2x slower"."""

    @property
    def every(self) -> bool:
        """Whether each trial must meet it, and not only their mean."""
        return bool(_EVERY.search(self.clause))

    @property
    def in_parts(self) -> bool:
        """Whether it is asked of several things, as in "for every subgroup"."""
        return bool(_IN_PARTS.search(self.clause)) and not self.every


def read(criterion: str, treatments: Collection[str] = ()) -> list[Requirement]:
    """The conditions for success. There are none unless one has a number."""
    parts = list(clauses.split(criterion))
    # A clause that names neither side may take its subject from any other.
    anywhere = sides.opens_with_an_ablation(clauses.lowered(criterion)) or any(
        sides.control_is_subject(part.text, treatments) for part in parts
    )
    found = []
    for each in _thresholds(criterion, parts):
        if anywhere and sides.control_is_subject(each.clause, treatments) is not False:
            # No gate or guard can hold a level of the control's.
            found.append(replace(each, of_control=True, firm=each.firm and each.form != "level"))
        else:
            found.append(each)
    return found


def _thresholds(criterion: str, parts: list[Clause]) -> list[Requirement]:
    found = list(_conditions(parts))
    stated = [each for each in found if not _REFUTING.search(each.clause)]
    refuting = [each for each in found if _REFUTING.search(each.clause)]
    found = [*stated, *_reversed(refuting, stated)]
    if all(each.worded for each in found):  # so what looked like an aside may be the threshold
        numbers = _numbers(clauses.lowered(criterion))
        return [replace(each, firm=False) for each in numbers]
    if any(part.joint == "or" for part in parts) and found[1:]:
        return [replace(each, firm=False) for each in found]
    return found


def _reversed(refuting: list[Requirement], stated: list[Requirement]) -> Iterator[Requirement]:
    """A condition for failure counts, reversed, unless its metric has one for success."""
    covered = {
        kind for subject in {e.subject for e in stated} for kind in vocabulary.kinds(subject)
    }
    for each in refuting:
        kinds, opposite = vocabulary.kinds(each.subject), _OPPOSITE[each.bound]
        if not stated or kinds - covered:
            yield replace(each, bound=opposite)
        elif not kinds and not _THE_SAME_FIGURE.search(each.clause):
            yield replace(each, bound=opposite, firm=False)


def _conditions(parts: list[Clause]) -> Iterator[Requirement]:
    """Each clause's thresholds, with the subject that it takes from the clauses before it."""
    waiting: list[Clause] = []
    subject = ""
    for part in parts:
        if part.joint in (".", ";"):
            yield from _unread(waiting, opening=not subject)
            waiting = []
        found = _marked(_numbers(part.text)) or _worded(part.text)
        if not found:
            waiting.append(part)
            continue
        names = [each.text for each in waiting if not _HOLDS.search(each.text)]
        if vocabulary.kinds(part.text) or not _NO_SUBJECT.match(part.text):
            # "Precision and recall rise by 2 points" is two conditions.
            names = [name for name in names if len(name.split()) <= 3 and vocabulary.kinds(name)]
            for name in names if part.joint == "and" else ():
                yield replace(found[0], subject=name)
            own = part.text if vocabulary.kinds(part.text) or part.joint == "and" else ""
            own = own or " ".join([*names, part.text])
        else:
            own = " ".join([*(names or [subject]), part.text])
        rest = [each for each in waiting if each.text not in names]
        other = any(vocabulary.kinds(each.text) - vocabulary.kinds(own) for each in rest)
        yield from _unread(rest, opening=not (subject or other or part.joint == "and"))
        yield from (replace(each, subject=own) for each in found)
        subject, waiting = own, []
    yield from _unread(waiting, opening=not subject)


def _unread(parts: list[Clause], *, opening: bool) -> Iterator[Requirement]:
    """Words with no number may be a condition, unless they only open a criterion or give method."""
    method = False
    for part in parts:
        text = part.text
        listed = method and part.joint == "and" and len(text.split()) <= 2
        method = listed or (bool(_METHOD.search(text)) and not _SAME_METRIC.search(text))
        if not method and (_HOLDS.search(text) or not opening) and _CONTENT.search(text):
            yield Requirement(text, text, form="margin", firm=False, worded=True)


def _marked(found: list[Requirement]) -> list[Requirement]:
    """Of a clause's numbers, only the first with the words of a condition is surely one."""
    first = next((each for each in found if each.firm), None)
    others = [replace(each, firm=False) for each in found if each is not first]
    return [first, *others] if first else others


def _worded(clause: str) -> list[Requirement]:
    move, named = _move(clause, ""), bool(vocabulary.kinds(clause))
    if move and _NEGATION.search(clause):
        return [Requirement(clause, clause, bound="most", move=move, firm=named, worded=True)]
    if named and (_STEADY.search(clause) or _SAME_METRIC.search(clause)):
        return [Requirement(clause, clause, form="margin", firm=False, worded=True)]
    return []


def _numbers(clause: str) -> list[Requirement]:
    numbers = list(_NUMBER.finditer(clause))
    starts = [0, *(number.end() for number in numbers)]
    ends = [*(number.start() for number in numbers[1:]), len(clause)]
    found: list[Requirement] = []
    is_origin = False
    for number, start, end in zip(numbers, starts, ends, strict=False):
        before, after = clause[start : number.start()][-200:], clause[number.end() : end][:200]
        counts = number["unit"] in (None, "%") and _METHOD_AFTER.match(after)
        if counts or _METHOD_BEFORE.search(before):
            continue
        each = _threshold(number, before, after)
        if is_origin and re.match(r"(?: \S+)? to\b", before):
            origin = found.pop()
            bound = each.bound or ("least" if each.size > origin.size else "most")
            start_at = origin.size if origin.unit in ("", each.unit) else None
            each = replace(each, form="level", bound=bound, start=start_at, firm=True)
        is_origin = bool(re.search(r"\bfrom $", before))
        found.append(replace(each, firm=False) if is_origin else each)
    return found


def _threshold(number: re.Match[str], before: str, after: str) -> Requirement:
    clause, signed = number.string, bool(number["sign"])
    unit = next((u for u, words in _UNITS.items() if re.fullmatch(words, number["unit"] or "")), "")
    if not unit and re.search(r"\b(?:ratio|factor|speed-?up|slowdown)\b| / ", before + after):
        unit = "x"
    bound, lead = _bound(before, after)
    if bound is None and re.search(r"within\s*$", before) and not _is_margin(unit, after):
        bound = "most"
    move = _move(lead, after)
    size = _size(number["digits"])
    if unit == "basis":
        size, unit = size / 100, "points"
    found = Requirement(clause, clause, size, number["sign"] not in ("", "+"), unit, bound, move)
    if bound is None and re.search(r"within\s*±?\s*$", before):
        return replace(found, form="margin")
    if bound != "least" and (
        re.search(r"no worse|non-?inferior|toleran", before)
        or (move is None and "margin" in before + after)
    ):
        return replace(found, form="margin")
    whole = re.match(r"\s*of\b", after) and vocabulary.better(after) == -1  # "40% of the memory"
    whole = whole or bool(re.match(r"\s*as (?:many|much|long|large|big)\b", after))
    if unit == "%" and (whole or re.match(rf"\s*of\b.*{_CONTROL}", after)):
        return replace(found, form="share")
    arrives = re.search(r"\b(?:to|above|below|under)\b(?: at \w+| \w+ than)? ?$", before)
    arrives = None if re.search(r"\b(?:adds?|saves?|gains?|loses?)\b", before) else arrives
    moved = _move("", after) or (move and not arrives) or _CHANGE.search(before)
    if moved or unit == "x" or signed:
        return found
    return replace(found, form="level", firm=bool(bound or _REACHING.search(before)))


def _is_margin(unit: str, after: str) -> bool:
    """Whether "within" compares, as in "within 5 ms of the control" but not "within 10 epochs"."""
    return unit in ("%", "points", "x") or bool(
        re.match(r"(?: \w+)? of\b|\s*$", after) and (after.strip() or not unit)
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
