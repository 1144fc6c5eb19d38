"""Verdicts and findings that prose types out, held against the record."""

import re
from collections.abc import Iterator, Sequence

from nightlab.contract.phases import VERDICTS
from nightlab.judge.results import HypothesisResult, Results
from nightlab.report import figures

_HYPOTHESIS = re.compile(r"\bH\d+\b")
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


def objections(sentence: str, runs: Sequence[Results]) -> Iterator[tuple[int, str]]:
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
        words |= {judged.verdict, *(each.verdict for each in judged.earlier_gates)}
        words |= {each.verdict for each in stages} | {each.verdict for each in guards}
    return words


def _by_name(hypothesis: str, word: str) -> str:
    field = "verdict" if word in VERDICTS else "finding"
    return f"Write `{{{{{hypothesis}.{field}}}}}`."
