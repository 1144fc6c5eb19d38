"""Takes each line of a trial's output to the logs of the metrics that it speaks of."""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import chain

from nightlab.protocol.spelling import composed
from nightlab.protocol.units import Form
from nightlab.record.strict_json import Json
from nightlab.trials.printed import CUT, MAX_LINE_BYTES, json_object, json_values
from nightlab.trials.reading import labels, measures
from nightlab.trials.reading.base import METRICS, RESULTS, Reading, Source
from nightlab.trials.reading.measures import Measure
from nightlab.trials.reading.mention_log import MentionLog, QuotedMention
from nightlab.trials.reading.mentions import Mention, Name
from nightlab.trials.reading.objects import IN_A_LIST, Objects, flattened
from nightlab.trials.reading.owners_pattern import PatternMatcher

_LONGEST_HEADING = 80
_NOT_JSON = f"its line is not one JSON object of at most {MAX_LINE_BYTES // 2**20} MB"

_Said = Iterator[tuple[Name, Mention]]


class WholeLabelReader:
    sources: Collection[Source] = ("stdout", "stderr", METRICS, RESULTS)

    def __init__(
        self,
        forms: Mapping[str, Form],
        lenient: Collection[str] = (),
        *,
        followed: Collection[str] = (),
        may_quote: bool = True,
        arm: str = "",
    ) -> None:
        """`take` gives each value of the `followed`. `may_quote` lets a message repeat a line."""
        self._followed = followed
        self._logs = {
            name: MentionLog(
                name, forms.get(name, Form()), may_quote=may_quote, lenient=name not in forms
            )
            for name in (*forms, *lenient)
        }
        self._matchers = {
            name: PatternMatcher(form.pattern, with_units=bool(form.unit))
            for name, form in forms.items()
            if form.pattern
        }
        self._names = [Name(name, arm) for name in self._logs if name not in self._matchers]
        self._objects, self._heading, self._section = Objects(), "", ""

    def take(self, source: Source, text: str) -> Iterator[tuple[str, float]]:
        if source == "stdout":
            yield from self._pick(text)
        for line, said in self._lines(source, text):
            # Within one line, the name's own letter case outranks any other.
            for name, mention in sorted(said, key=lambda each: each[1].exact):
                yield from self._note(name.name, mention, source, line)

    def forget(self, source: Source) -> None:
        for log in self._logs.values():
            log.forget(source)

    @property
    def values(self) -> dict[str, float]:
        found = ((name, log.value()) for name, log in self._logs.items())
        return {name: value for name, value in found if value is not None}

    def metric(self, name: str) -> Reading:
        return self._logs[name].reading()

    def _note(
        self, name: str, mention: Mention, source: Source, line: str
    ) -> Iterator[tuple[str, float]]:
        log = self._logs[name]
        log.add(QuotedMention(mention, source, line))
        if name in self._followed and not mention.longer and (value := log.value()) is not None:
            yield name, value

    def _pick(self, text: str) -> Iterator[tuple[str, float]]:
        for name, matcher in self._matchers.items():
            for line in text.split("\n") if matcher.may_be_in(text) else ():
                if found := matcher.pick(line):
                    yield from self._note(name, Mention(found, name), "stdout", line)

    def _named_in(self, text: str) -> list[Name]:
        text = text.casefold()
        return [name for name in self._names if any(map(text.__contains__, name.signs))]

    def _lines(self, source: Source, text: str) -> Iterator[tuple[str, _Said]]:
        # Line by line, a flood of output would take longer than the trial.
        told = self._named_in(text)
        if source == "stdout":
            lines = text.split("\n")
            if not told and labels.may_change_section(text, self._section):
                self._section = labels.section(lines, self._section)
            for line in filter(None, lines if told else _last_block(lines)):
                if told and labels.may_change_section(line, self._section):
                    self._section = labels.section([line], self._section)
                yield line, self._printed(composed(line), self._named_in(line) if told else [])
        elif told and source == METRICS:
            yield from self._in_document(text, told)
        elif told and source == RESULTS:
            yield from ((line, self._in_row(line)) for line in text.split("\n"))
        elif told:  # only to say where a missing metric went, so the latest few lines do
            for line in filter(self._named_in, text[-4096:].split("\n")):
                yield line, _in_line(line[:1024], self._named_in(line), Objects(), "")

    def _printed(self, line: str, names: list[Name]) -> _Said:
        indented = line[0] in " \t"
        heading = self._heading if indented and self._heading else self._section
        if not indented:
            self._heading = line if len(line) <= _LONGEST_HEADING else ""
        whole = not (indented and self._objects.unclosed)
        if whole and names and (row := json_object(line)) is not None:
            self._objects = Objects()
            return _in_object(row, names, self._section)
        return _in_line(line, names, self._objects, heading, self._section)

    def _in_row(self, line: str) -> _Said:
        if not (names := self._named_in(line)):
            return iter(())
        if (row := json_object(line)) is not None:
            return _in_object(row, names)
        return _spoilt(line, names, _NOT_JSON)

    def _in_document(self, text: str, names: list[Name]) -> Iterator[tuple[str, _Said]]:
        try:
            documents = list(json_values(text))
        except ValueError:
            yield "not JSON", _spoilt(text, names, f"{METRICS} is not valid JSON")
            return
        for document in documents:
            within = (IN_A_LIST,) if isinstance(document, list) else ()
            row = document[-1] if isinstance(document, list) and document else document
            row = row if isinstance(row, dict) else {}
            fields = _fields(row)
            for path, value in flattened(row, within):
                # A list is a history, whose end need not be what the script went on to print.
                history = isinstance(value, list) and len(value) != 1
                for name, mention in _keyed(names, path, value, fields):
                    mention = mention._replace(longer=mention.longer or history)
                    yield f"{'/'.join(path)}: {json.dumps(value)}", iter([(name, mention)])


def _last_block(lines: list[str]) -> list[str]:
    """From the last line that is not indented, which is all that later ones can belong to."""
    starts = (n for n in reversed(range(len(lines))) if lines[n][:1] not in " \t}]")
    return lines[next(starts, 0) :]


def _fields(row: Json) -> str:
    return "".join(labels.of_field(*each) for each in row.items())[: labels.LOOK_BACK]


def _keyed(names: Iterable[Name], path: tuple[str, ...], value: object, around: str) -> _Said:
    for name in () if isinstance(value, dict) else names:
        setting = around and labels.setting(around, name.name)
        if mention := name.under_key(path, measures.of_json(value), setting):
            yield name, mention


def _in_object(row: Json, names: list[Name], section: str = "") -> _Said:
    around = f"{section} {_fields(row)}".strip()
    return chain.from_iterable(_keyed(names, *each, around) for each in flattened(row))


def _in_line(
    line: str, names: list[Name], objects: Objects, heading: str, section: str = ""
) -> _Said:
    """It scans at once, since `objects` must see each line whether or not it holds a name."""
    keys, prose = objects.scan(line)
    said = [(name, mention) for name in names for mention in name.in_prose(prose, heading)]
    around = f"{objects.preamble} | {section} {objects.fields}"
    for name in names:
        setting = labels.setting(around, name.name) if keys else ""
        for key in keys:
            text = line[key.value_at : key.value_at + measures.LONGEST]
            value = measures.measure(text)
            if CUT in line[:8] or line.endswith(CUT):
                value = Measure(None, fault=_NOT_JSON)
            elif objects.unclosed and value.value is not None and _may_be_cut_short(line, text):
                value = Measure(None, fault="its dict is never closed")
            if not text.lstrip().startswith("{") and (
                mention := name.under_key(key.path, value, setting)
            ):
                said.append((name, mention))
    return iter(said)


def _may_be_cut_short(line: str, value: str) -> bool:
    return line[0] not in " \t" and not any(map(value.__contains__, ",}"))


def _spoilt(text: str, names: list[Name], fault: str) -> _Said:
    for key in Objects().scan("{" + text.replace("\n", " ").lstrip("[{ ")).keys:
        for name in names:
            if mention := name.under_key(key.path, Measure(None, fault=fault)):
                yield name, mention
