"""Results that prose types out, held against the record."""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal

from nightlab.contract.phases import VERDICTS
from nightlab.judge.results import HypothesisResult, Results
from nightlab.report import figures
from nightlab.report.sources import DIGITS, Sources, Typed

Objection = tuple[int, str]
"""Where in a sentence, and what is wrong there."""

_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)(?:uary|ruary|ch|il|e|y|ust|tember|ober|ember)?\b"  # fmt: skip  # noqa: E501
_PERCENT = r"%|pp\b|pts?\b|(?:percentage\s)?points?\b|per\s?cent\b"
_UNIT = rf"{_PERCENT}|[x×](?!\w|\s\d)|times\b|-?fold\b|(?:[mµun]?s|min|h|[KMG]i?B)\b"
_NOT_RESULTS = re.compile(
    rf"""
      https?://\S+ | \b10\.\d{{4,}}/\S+
    | (?i:arxiv):?\s?\d{{4}}\.\d{{4,5}} | \[\d+(?:[–-]\d+)?\]
    | \b\d{{4}}-\d\d(?:-\d\d)?\b | \b\d\d?/\d\d?/\d{{4}}\b | \b\d\d?:\d\d(?::\d\d)?\b
    | \b\d\d?\s{_MONTH} | \b{_MONTH}\.?\s\d\d?\b
    | (?<![\d.,])\b(?:19|20)\d\d\b(?![.,]\d|\s?(?:{_UNIT}))
    | \b\d+(?:\.\d+){{2,}} | \b\d{{8}}T\d{{4}}-\w+ | ^[\s>#]*\d+(?:\.\d+)*[.)]\s | ^\s*\#+\s[\d.]+\s
    | \b(?i:version|format|python|pytorch|torch|numpy|scipy|cuda|ubuntu|section|table|figure|fig\.
        |chapter|equation|theorem|vol\.|pp?\.)\s\d+(?:[.–-]\d+)?
    | \b(?i:runs?|rev|revision|seeds?|unit|trial|step|epoch|layer|line|event|exit|code|status|http
        |issue)\s\#?\d+\b(?![.,]\d|\s?(?:{_UNIT}))
    | \b\d+(?:\(\d+\))?:\s?\d+[–-]\d+\b
    """,
    re.VERBOSE | re.MULTILINE,
)
_NUMBER = re.compile(
    rf"(?<![\w.])(?<![A-Za-z][-/])(?P<sign>[-+−](?<![%)]-))?(?=\.?\d)(?>(?P<size>{DIGITS}))"
    rf"(?:\s?(?P<unit>{_UNIT})|(?![\w]|-[A-Za-z]))"
)
_PROPOSED = re.compile(r"(?:--([\w-]+)[ =]|\b([A-Za-z_][\w.]+)=)$")
_PRODUCT = re.compile(r"[a-z,] ([A-Z][\w-]*) $")
_HYPOTHESIS = re.compile(r"\bH\d+\b")
_FEW = 10


def without_labels(text: str) -> str:
    """Dates, citations, versions and numbered things blanked out, and the rest where it was."""
    return _NOT_RESULTS.sub(lambda found: re.sub(r"\S", " ", found[0]), text)


def numbers(sentence: str, sources: Sources) -> Iterator[Objection]:
    """A sentence that names hypotheses may type only their results."""
    named = [name for name in _HYPOTHESIS.findall(sentence) if name in sources.by_hypothesis]
    held = sources.counts.union(*(sources.by_hypothesis[n] for n in named or sources.by_hypothesis))
    if re.search(r"predict|expect|forecast", sentence, re.IGNORECASE):
        held |= sources.predicted
    of_trials = re.search(r"trial|pilot|smoke|unit|seed|candidate", sentence, re.IGNORECASE)
    for found in _NUMBER.finditer(sentence):
        sign = {"+": 1, None: 0}.get(found["sign"], -1)
        percent = bool(re.match(_PERCENT, found["unit"] or ""))
        typed = Typed(Decimal(found["size"].replace(",", "")), sign, percent)
        # Among hundreds of trials, some score rounds to almost any two digits.
        precise = len(typed.size.as_tuple().digits) >= 3
        if not (
            _is_no_result(found, sources)
            or Typed(typed.size, 0, percent).is_among(sources.settings, rounded=False)
            or typed.is_among(held)
            or (of_trials and typed.is_among(sources.scores, rounded=precise))
        ):
            owner = f"for {' or '.join(dict.fromkeys(named))}" if named else "and no setting"
            yield found.start(), (
                f"`{found[0]}` is no figure that the record holds{' ' if named else ', '}{owner}. "
                f"Refer to a result by name, as in `{{{{{(named or ['H1'])[0]}.result}}}}`, "
                "or take the figure out."
            )  # fmt: skip


def _is_no_result(found: re.Match[str], sources: Sources) -> bool:
    """A small count, a product's version, or a setting that is proposed in a code span."""
    before, after = found.string[: found.start()], found.string[found.end() :]
    if before.count("`") % 2 and (setting := _PROPOSED.search(before[-80:])):
        return (setting[1] or setting[2]).lower() not in sources.measured
    if found["unit"] or found["sign"]:
        return False
    if (product := _PRODUCT.search(before[-80:])) and re.fullmatch(r"[1-9]\d?\.\d+", found["size"]):
        return product[1].lower() not in sources.measured and not _HYPOTHESIS.match(product[1])
    measure = before.endswith(("by ", "$", "= ", "=")) or re.match(r"\s?/|\s(out )?of \d", after)
    return found["size"].isdecimal() and float(found["size"]) <= _FEW and not measure


_OUTCOME = re.compile(
    r"(?P<negated>\b(?:not|never|no)\s(?:an?\s)?)?(?<![\w-])"
    r"(?P<word>NO-GO|GO|INCONCLUSIVE|SUPPORTED|REFUTED|UNCERTAIN"
    r"|(?i:no-go|inconclusive|supported|confirmed|refuted))(?![\w-]|\sgate)"
)
_SUBJECTS = r"\bH\d+\b(?:(?:,\sH\d+)*,?\sand\sH\d+)?"
_IS = r"(?:\s?[:|]|\s(?:is|was|are|were|remains?|has\sbeen|have\sbeen))\s(?:\w+ly\s|both\s)?"
_SUPPOSED = re.compile(
    r"\b(?:if|would|could|might|unless|until|whether|predict\w*|expect\w*|guess\w*|power|needs?"
    r"|requires?|false|neither|to\s(?:be|become|reach|get)|rather\sthan|instead\sof|short\sof)\b",
    re.IGNORECASE,
)
_IN_PART = re.compile(r"\b(?:first|stage|replicat\w+|guard|arm|exp\d+|(?:old|earlier)\sgate)\b")
_RUN = re.compile(r"\b(?:[Rr]un\s|r)(\d{1,9})\b")
_EARLIER = re.compile(r"\b(?:(?:earlier|previous|first|last)\srun|before|then)\b")


def outcomes(sentence: str, runs: Sequence[Results]) -> Iterator[Objection]:
    """Verdicts and findings that are stated, and not merely supposed, must be the record's."""
    every = [each for results in runs for each in results.hypotheses]
    ever = {word for each in every for word in _words(each, in_part=True)}
    supposed, start = _SUPPOSED.search(sentence), 0
    for found in _OUTCOME.finditer(sentence, 0, supposed.start() if supposed else len(sentence)):
        before, after, start = sentence[start : found.start()], sentence[found.end() :], found.end()
        word, formal = (
            found["word"].upper().replace("CONFIRMED", "SUPPORTED"),
            found["word"].isupper(),
        )
        subjects = _subjects(before, after, loosely=formal)
        if re.match(r"\s(would|needs|requires)", after):
            continue
        if formal and not (subjects or found["negated"] or word in ever):
            yield found.start(), f"No hypothesis is {word} on the record. {_by_name('H1', word)}"
        for name in subjects:
            if truth := _contradicted(sentence, name, word, runs, negated=bool(found["negated"])):
                message = f"`{found[0]}` contradicts the record, where {name} is {truth}."
                yield found.start(), f"{message} {_by_name(name, word)}"


def _contradicted(
    sentence: str, name: str, word: str, runs: Sequence[Results], *, negated: bool
) -> str | None:
    """What the record says instead. A sentence may speak of one run, one stage or one arm."""
    numbered = {int(number) for number in _RUN.findall(sentence)}
    meant = [each for each in runs if each.run in numbered] or runs
    judged = [each for results in meant for each in results.hypotheses if each.id == name]
    if len(numbered) < 2 and not _EARLIER.search(sentence):
        judged = judged[-1:]
    in_part = bool(_IN_PART.search(sentence)) and not negated
    holds = [word in _words(each, in_part=in_part) for each in judged]
    if (not holds or not all(holds)) if negated else any(holds):
        return None
    return f"{judged[-1].verdict} and {judged[-1].finding}" if judged else "untested"


def _subjects(before: str, after: str, *, loosely: bool) -> list[str]:
    """Whom a word is said of. In lower case it counts only as in "H1 is supported"."""
    following = re.match(rf"\s(?:for|on)\s({_SUBJECTS})", after)
    preceding = re.findall(f"({_SUBJECTS})" + ("" if loosely else f"{_IS}$"), before)
    return _HYPOTHESIS.findall(following[1] if following else "".join(preceding[-1:]))


def _words(hypothesis: HypothesisResult, *, in_part: bool) -> set[str]:
    words: set[str] = {hypothesis.verdict, hypothesis.finding}
    for judged in hypothesis.claims if in_part else ():
        stages = figures.stages(judged).values()
        guards = (guard for stage in stages for guard in stage.guards)
        words.update(each.verdict for each in (judged, *stages, *guards, *judged.earlier_gates))
    return words


def _by_name(hypothesis: str, word: str) -> str:
    field = "verdict" if word in VERDICTS else "finding"
    return f"Write `{{{{{hypothesis}.{field}}}}}`."
