"""The Markdown of a protocol: its sections, and what they say under each hypothesis's label."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from nightlab.contract.phases import PROTOCOL_SECTIONS
from nightlab.protocol.spelling import composed

_HIDDEN = re.compile(
    r"^ {0,3}(?P<fence>```|~~~)[^`\n]*\n.*?(?:^ {0,3}(?P=fence)|\Z)|(?<!`)<!--.*?(?:-->|\Z)",
    re.MULTILINE | re.DOTALL,
)
_BULLET = r"(?:[-*+•–]|\d{1,3}[.)])\s+"
_ID = r"[Hh]\d{1,4}[a-z]?"
_LABELLED = re.compile(
    rf"\s*(?P<marker>{_BULLET}(?:\[.\]\s+)?|#+\s*|\|\s*)?(?P<open>[*_`]*)"
    rf"(?P<ids>{_ID}(?:[*_`]*\s*(?:,|/|&|and)\s*[*_`]*{_ID})*)(?![^\W_]|['’])"
    r"[*_`]*\s*(?P<colon>[:\uff1a.)|—–]|-\s)?[*_`]*(?P<text>.*)"
)


@dataclass(frozen=True)
class NumberedLine:
    number: int
    written: str
    visible: str
    """Without comments and code blocks."""


@dataclass
class Item:
    """What a section says under a label such as `**H1**` or `**H1, H2**`."""

    ids: list[str]
    line: int
    text: str


def visible(text: str) -> str:
    """The text without its comments and code blocks, line for line."""
    return _HIDDEN.sub(lambda hidden: "\n" * hidden[0].count("\n"), text)


def sections(body: list[str], first_line: int) -> dict[str, list[NumberedLine]]:
    """The lines under each of the protocol's headings, subsections included."""
    shown = visible("\n".join(body)).split("\n")
    names = {_plain(name): name for name in PROTOCOL_SECTIONS}
    found: dict[str, list[NumberedLine]] = {}
    current: list[NumberedLine] = []
    current_level, underline = 0, None
    for index, written in enumerate(body):
        level, title = _heading(shown[index], "".join(shown[index + 1 : index + 2]))
        if level and _plain(title) in names:
            current, current_level = found.setdefault(names[_plain(title)], []), level
            underline = None if shown[index].lstrip().startswith("#") else index + 1
        elif 0 < level <= current_level and not _LABELLED.match(shown[index]):
            current = []
        elif index != underline:
            current.append(NumberedLine(first_line + index, written, shown[index]))
    return found


def near_heading(lines: list[str], section: str) -> int | None:
    """The line of a heading that holds the section's name among other words."""
    headings = ((n, line) for n, line in enumerate(lines, 1) if line.startswith(("#", "**")))
    return next((n for n, line in headings if _plain(section) in _plain(line)), None)


def _heading(line: str, following: str) -> tuple[int, str]:
    """A heading's level and title. Any other line has level 0."""
    if match := re.match(r"\s{0,3}(#{1,6})(?!#)(?=\s|[^\W\d_])(.*)", line):
        return len(match[1]), match[2]
    if re.match(r"\s{0,3}\w", line) and (match := re.fullmatch(r"\s*(=+|-+)\s*", following)):
        return (1 if "=" in match[1] else 2), line
    return 0, ""


def _plain(title: str) -> str:
    """A heading without its case, numbering, emphasis, spacing and punctuation."""
    return re.sub(r"\band\b|&amp;|[\W\d_]", "", title.casefold())


def items(section: list[NumberedLine]) -> Iterator[Item]:
    """Each labelled bullet, paragraph, table row or subheading, with the lines that continue it."""
    item, is_heading, after_blank = None, False, False
    for line in section:
        label = _LABELLED.match(line.visible)
        if label and (label["marker"] or label["open"] or label["colon"] in (":", "\uff1a")):
            yield from _finished(item)
            ids = [found.capitalize() for found in re.findall(_ID, label["ids"])]
            item = Item(ids, line.number, label["text"])
            is_heading = "#" in (label["marker"] or "")
        elif item and (is_heading or _continues(line.visible, after_blank, item)):
            item.text += f"\n{line.visible}"
        else:
            yield from _finished(item)
            item = None
        after_blank = not line.visible.strip()
    yield from _finished(item)


def _continues(line: str, after_blank: bool, item: Item) -> bool:
    if not line.strip() or line[0].isspace() or not item.text.strip():
        return True
    return not after_blank and not re.match(rf"{_BULLET}|[#|]", line)


def _finished(item: Item | None) -> Iterator[Item]:
    if item:
        # A nested bullet is a statement of its own, and its marker is neither a sign nor a number.
        text = re.sub(rf"\n[^\S\n]*{_BULLET}", "; ", item.text).replace("**", "")
        text = " ".join(composed(text).split())
        yield Item(item.ids, item.line, text.strip("|; ").replace(" ;", ";"))
