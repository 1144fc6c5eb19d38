"""What the words before a name make of it: the metric itself, another one, or a matter of doubt."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from nightlab.protocol import units
from nightlab.trials.printed import NUMBER

LOOK_BACK = 200

_FLAGS = re.IGNORECASE | re.VERBOSE
_SPLIT = r"train(?:ing)?|val(?:id(?:ation)?)?|dev|test(?:ing)?|eval(?:uation)?"
_LOG_LEVEL = r"debug|info|notice|warn(?:ing)?|success"
_COUNTER = r"e|ep|epochs?|steps?|it|iter|iteration|batch|round|seed|update|episode|gen"
# With a number, these pick out a part: `top 5` and `fold 3` are no counts of progress.
_PART = r"top|class|fold|label|layer|level|task|split|model|subset|shard|group|category"
_PROSE = r"the|a|an|its|our|with|of|and|at|to|got|has|had|gave|gives|achieved|reached|\w+['’]s"
_OUTCOME = r"none|null|nan|n/a|true|false|ok|done|failed|diverged|error"
_QUALIFIER = rf"{_SPLIT}|best|worst|mean|avg|average|median|min|max|std|total|last|running|ema"

_JOINED = re.compile(r"[\w@^+-]*(?:[\w][/.@+-]|_|(?<!\S)--?(?<=--))$")
_LAST_WORD = re.compile(r"""(?P<word>[^\s:;,|│()\[\]{}<>"*`]*\w[%+]?)\s+$""")
_AFTER_A_VALUE = re.compile(
    rf"(?:^|[^\w.@^-]|-(?<!\w-)){NUMBER}\s?(?P<unit>[^\W\d_][\w/]*|%)?\s+$", _FLAGS
)
_NO_LABEL = re.compile(
    rf"[\d\W]+|[\d:.T+-]+Z?|\w+=\S+|{_LOG_LEVEL}|(?:{_COUNTER})[-_\#]?[\d/]+", _FLAGS
)
_PICKS_A_PART = re.compile(rf"(?<![\w/])(?:{_PART})[\s=\#]*\d+(?![\d.])", _FLAGS)
_DOUBTFUL_WORD = re.compile(f"(?P<idle>final|elapsed)|{_PROSE}|{_OUTCOME}", _FLAGS)
# The `svm` of `model: svm score: 0.5`.
_A_KEYS_VALUE = re.compile(
    rf"(?<![\w:])(?!(?:{_SPLIT}):)(?P<key>[^\W\d]\w*):\s+(?!(?:{_QUALIFIER})\s)\S+\s+$", _FLAGS
)

# Progress, other metrics and a logger's preamble say nothing of which metric this is.
_IDLE = re.compile(
    rf"""(?P<part>{_PICKS_A_PART.pattern})
    | (?<![\w/.-]) (?:
        (?:{_COUNTER})[-_\#]?\d+ | \d[-\d]*+T[\d:.+-]++Z?
        | (?!(?:{_SPLIT})\b|best) [^\W\d][\w/@.-]*+
          ['"]?[\s:=\[(\#]++ (?:[\w.]+\(|['"$])? (?={NUMBER})
        | {NUMBER} (?:[^\W\d_][\w/]*+ | \s(?:[mnµ]?s|sec|min|[kmg]i?b|\w+/\w+)(?![\w/])) ?
        | [\w-]*+[./][\w./-]++ | [IWE]\d{{4}}
        | (?:{_LOG_LEVEL}|root|__main__|results?|metrics?|summary|done|finished|eta|[ap]m
            |jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|mon|tue|wed|thu|fri|sat|sun)\b
    ) | (?P<word>[^\W\d_][\w-]*+)""",
    _FLAGS,
)
_FREE_NUMBER = re.compile(r"(?<![\w@^-])\d++(?![-\w]*[^\W\d]\s+$)")
_SPLIT_WORD = re.compile(rf"(?<![a-z])(?:{_SPLIT})(?![a-z])", _FLAGS)

_A_SPLIT = rf"(?:{_SPLIT}|held[-\ ]?out|holdout|baseline)"
_SET = r"[\ _-](?:set|data(?:set)?|split)"
_SPLIT_SIGNS = ("train", "val", "dev", "test")
_HEADING = re.compile(
    rf""".*:\s* | \s*[=\#*\[-][^.]*[=\#*\]-]\s* | \#[^.]* | \D*\b(?:{_SPLIT}){_SET}\b\D*
    | \s*(?:{_SPLIT})(?:\ (?:results|metrics|scores))?\s*""",
    _FLAGS,
)
_CHORE = re.compile(r"(?:load|sav|read|writ|prepar|download)(?:ed|ing)\b", _FLAGS)
_LONGEST_HEADING = 100
_PROGRESS = re.compile(rf"\b(?:{_COUNTER})[\s:=\[\#]*+\d", _FLAGS)
_TAG = re.compile(
    rf"""\s*+ (?: [(\[] (?:on\ )?(?:the\ )? (?P<a>{_A_SPLIT}) (?:{_SET})? (?:,[^)\]]*+)? [)\]]
    | (?:on|for)\ (?:the\ )? (?P<b>{_A_SPLIT})\b (?:{_SET})?
    | (?P<c>{_A_SPLIT}) (?:{_SET})? (?=\s*+(?:$|[,;|]|/\s)) )""",
    _FLAGS,
)
_KEYED_TAG = re.compile(
    rf"""\b(?:split|(?:sub|data)?set|phase|mode|stage)[:=]\ ?['"]?({_A_SPLIT})\b""", _FLAGS
)
_PART_KEY = re.compile("split|subset|dataset|fold|model", _FLAGS)
_SPLIT_VALUE = re.compile(rf"{_A_SPLIT}(?:{_SET})?", _FLAGS)


class Label(NamedTuple):
    """All empty for the metric's own name, with nothing to qualify it."""

    longer: str = ""
    """The words that make it another metric's name, such as `best val `."""
    setting: str = ""
    """Other words that may qualify it, such as `[train]` at the start of the line."""


def label(before: str, name: str, heading: str = "", arm: str = "") -> Label:
    """`before` is the line up to the name, and `heading` the line that it is indented under."""
    if not (heading or before.strip()):
        return Label()
    return _label(_steady(before[-LOOK_BACK:]), name, _steady(heading), arm)


def _steady(text: str) -> str:
    """Without the numbers that change from line to line, so that a flood is worked out once."""
    return text if _PICKS_A_PART.search(text) else _FREE_NUMBER.sub("0", text)


@lru_cache(maxsize=1024)
def _label(before: str, name: str, heading: str, arm: str) -> Label:
    if (longer := _longer(before)) and longer.casefold() != f"{arm} ".casefold():
        return Label(longer=longer)
    return Label(setting=setting(f"{heading} | {before}", name))


def setting(text: str, name: str) -> str:
    words = [found["part"] or found["word"] for found in _IDLE.finditer(text)]
    if _SPLIT_WORD.search(name):  # `val loss` is no less that beside a `train loss`
        words = [word for word in words if word and not _SPLIT_WORD.fullmatch(word)]
    return " ".join(filter(None, words)).casefold()


def section(lines: Sequence[str], current: str) -> str:
    """The split that the lines after these stand under, as they do after `Test set:`."""
    goes_on = False
    for line in reversed(lines):
        may_head = len(line) <= _LONGEST_HEADING and not line[-1:].isdigit()
        named = may_head and _SPLIT_WORD.findall(line)
        if named and _HEADING.fullmatch(line) and not _CHORE.search(line):
            current = " ".join(named).casefold()
            break
        goes_on = goes_on or bool(_PROGRESS.search(line, 0, LOOK_BACK))
    # After an evaluation, training goes on with no heading of its own.
    return "" if goes_on and not current.startswith("train") else current


def may_change_section(text: str, current: str) -> bool:
    ends_with_progress = bool(current) and not current.startswith("train")
    return ends_with_progress or any(map(text.lower().__contains__, _SPLIT_SIGNS))


def tag(rest: str) -> tuple[str, str]:
    """The split that is named after a value, as in `0.85 (test)`, and the text after that."""
    if found := _TAG.match(rest):
        return found["a"] or found["b"] or found["c"], rest[found.end() :]
    keyed = _KEYED_TAG.search(rest)
    return keyed[1] if keyed else "", rest


def is_split(word: str) -> bool:
    return bool(_SPLIT_VALUE.fullmatch(word))


def of_field(key: str, value: object) -> str:
    """What one field says of the others in its object, as `"split": "test"` does."""
    if isinstance(value, str | int) and _PART_KEY.fullmatch(key):
        return f"{key} {str(value)[:LOOK_BACK]} "
    return f"{value} " if isinstance(value, str) and is_split(value) else ""


def _longer(before: str) -> str:
    tail = before[-80:]
    if joined := _JOINED.search(tail):
        return _longer(before[: -len(joined[0])]) + joined[0]
    if (part := list(_PICKS_A_PART.finditer(tail))) and tail[part[-1].end() :].isspace():
        return part[-1][0] + " "
    if not (last := _LAST_WORD.search(tail)):
        return ""
    word, value = last["word"], _AFTER_A_VALUE.search(tail)
    if _NO_LABEL.fullmatch(word) or (value and (not value["unit"] or units.known(value["unit"]))):
        return ""
    earlier = before[: -len(last[0])]
    if doubtful := _DOUBTFUL_WORD.fullmatch(word):
        further = _longer(earlier) if doubtful["idle"] else ""
        return further and f"{further}{word} "
    if (keyed := _A_KEYS_VALUE.search(tail)) and setting(keyed["key"], ""):
        return ""
    return f"{_longer(earlier)}{word} "
