"""Cutting a criterion into clauses, without the numbers that are no threshold."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from nightlab.protocol.spelling import plain_digits
from nightlab.protocol.wording import vocabulary

_N = r"(?<![\w.])\$?\d*\.?\d+(?:,\d{3})*(?>(?:e-?\d+)?)(?![.,]?\d)"
_NUMERALS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_OF_A_METRIC = r"(?:(?:%|points?|pp) (?:of|in)|perplexity|bleu|accuracy|f1|auc)"
_SAME_THING = (
    *((rf"\b{word}(?= (?:point|percent|times))", str(n)) for n, word in enumerate(_NUMERALS, 1)),
    (r"(?<=\d)k\b", "e3"),
    (r"\btwice as fast", "2x faster"),
    (r"\b(?:twice|doubles?|doubled)\b", "2x"),
    (r"\bhalf a(?= p)", "0.5"),
    (r"(?<=\bby )half\b", "50% relative"),
    (r"\b(by|least) a third\b", r"\1 33.3% relative"),
    (r"\b(\d) (?:out of|in) 10\b", r"\g<1>0%"),
    (r" &&? ", " and "),
    (r"(\bbetween (?:the )?[a-z]+) and\b", r"\1 versus"),
    (r"\b(?:halve[sd]|half(?= (?:of|the|that|as)\b))", "0.5x"),
    (r"(?:(?<=by )|(?<=least )|(?<=most )|(?<=than ))an? (?:full |whole )?(?=point)", "1 "),
    (r"\$(\d[\d.,]*(?<=\d))", r"\1 dollars"),
    (r"\btop (?=\d)", "top-"),
    (r"\b(et al|vs|approx|e\.g|i\.e)\.", r"\1"),
    (rf"\bbetween ({_N}\S*) and ({_N})", r"at least \1 and is at most \2"),
    (rf"\bby ({_N})(?:[-–]| to )\d*\.?\d+", r"by \1"),
    # Here "loss" and "cost" name no metric.
    (
        r"\b(?<!the )loss (?=in (?!\d|under|less|at most)|of [a-z]+y\b)|(?<=accuracy )loss\b",
        "drop ",
    ),
    (rf"\b(?:costs?|costing)(?=(?: [a-z]+){{0,3}} [\d.]+ ?{_OF_A_METRIC}\b)", "loses"),
)
_SETTING = (
    r"(?:learning rate|lr|batch(?: size)?|temperature|dropout|weight decay|rank|length|epoch|step"
    r"|version|python|\w{1,7} ?(?==))"
)
_COUNTED = (
    r"(?:images|examples|samples|rows|tasks|questions|prompts|problems|cases|datasets|noise|load)"
)
_NOT_A_SETTING = (
    r"(?:more|less|fewer|\w+er|speed\w*|gain|improve\w*|reduction|margin|or|in|of|points?|param\w+"
    rf"|{vocabulary.ANY_KIND}|(?:{'|'.join(vocabulary.UNITS.values())})(?! horizon))\b"
)
_CONTROL_HAS = r"(?:baseline|control)(?:['’]s)?(?: (?:gets|scores|has|is at|of))?"
_AS_A_CHANGE = (
    r"[%x×]?(?: (?!and|so|but)\w+){0,2} "
    r"(?:(?:high|low|slow|fast|larg|small|long|short|few|great|bett)er|more|less|worse|above|below)\b"
)
# Brackets hold an aside, unless they hold one of these.
_CONDITIONAL = (
    r"(?:[<>≤≥+%]|\b(?:least|most|than|under|over|above|below|within|no|not|without|must|each|every"
    rf"|all|both|and|or|max\w*|min\w*|points?|{vocabulary.ANY_KIND})\b)"
)
_ASIDES = re.compile(
    "|".join([
        r"\((?:e\.g|i\.e|from|currently|now|today)\b[^)]*\)",
        rf"(?<=\w )\((?![^)]*{_CONDITIONAL})[^)]*\)",
        r"\b(?:ideally|hopefully|stretch|we (?:expect|hope|would like)|which is|e\.g)\b"
        r".*?(?=[.,;]\s|$)",
        r"\b(?:p[- ]?values?|p|alpha|\u03b1|significance)\b[a-z ]{0,12}[<=≤ ]*0?\.\d+",
        rf"\b{_SETTING} ?(?:of |= ?)?{_N}(?:/\d+)?",
        r"(?<!by )(?<!than )(?<!least )(?<!most )(?<!of )(?<![<>=≤≥] )\b(?:19|20)\d\d\b"
        r"(?=\)|'s| (?:baseline|paper|model|result|version))",
        rf"(?<=\d) ?(?:±|\+/-) ?{_N}",
        rf"\b(?:currently|{_CONTROL_HAS}) {_N}(?!{_AS_A_CHANGE})%?",
        rf"\b(?:at|after|on|across|for|with|using|the|last|first) {_N}"
        rf"(?:-[a-z]+|[km%])? (?!{_NOT_A_SETTING})(?=\w)",
        rf"\b(?:over|under) {_N}[km%]? (?=(?:[\w-]+ )?{_COUNTED}\b)",
    ])
)  # fmt: skip
# Scripts that put no space between a word and a number.
_UNSPACED = re.compile(r"[\u0e00-\u0eff\u3000-\ud7af]+")
_JOINT = re.compile(
    r"([.,;](?:\s+(?:and|but|or)\b)?(?:\s|$)|\s(?:and|but|while|whereas)\s"
    r"|\sor\s(?!more|less|\w+er\b|above|below|equal))"
)
# These begin a new condition only once one has had its number.
_FURTHER = re.compile(
    r"\s(?=(?:with|without|using|provided|as long as|so long as|subject to|if|unless|given)\b"
    r"|at (?:a|the|no|equal|similar)\b|(?:at|in|within) (?:\d|under|less than|at most)"
    r"|\((?:\w+ [<>≤≥]|(?:no|and|with|without)\b))"
)


@dataclass(frozen=True)
class Clause:
    text: str
    joint: str
    """What joins it to the clause before, such as "and", "or" or ";"."""


def lowered(criterion: str) -> str:
    text = re.sub(r"[*`]", "", plain_digits(criterion))
    return " ".join(_UNSPACED.sub(" ", text).lower().split())


def split(criterion: str) -> Iterator[Clause]:
    text = lowered(re.sub(r"(?<=\d)M\b", "e6", criterion))
    for pattern, plainer in _SAME_THING:
        text = re.sub(pattern, plainer, text)
    parts = _JOINT.split(" ".join(_ASIDES.sub(" ", text).split()))
    for joint, part in zip(["", *parts[1::2]], parts[::2], strict=True):
        joint = joint.strip(", ") or joint.strip()
        while (number := re.search(_N, part)) and (cut := _FURTHER.search(part, number.end())):
            yield Clause(part[: cut.start()].strip(), joint)
            part, joint = part[cut.end() :], ","
        if part.strip():
            yield Clause(part.strip(), joint)
