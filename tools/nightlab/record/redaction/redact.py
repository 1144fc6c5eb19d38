"""Keeping secrets out of a record in which everything is public, and the lab's names in it."""

import re
from base64 import b64encode
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from nightlab.record.redaction import credentials, known_secrets
from nightlab.record.redaction.credentials import MARKER, SecretSpan
from nightlab.record.redaction.escapes import DecodedText

_OWN_FIELDS = frozenset({
    "file", "spec", "project", "exp", "exp_id", "arm", "metric", "id", "parent", "task", "trial",
    "trial_id", "session", "branch", "commit", "git_commit", "tree", "version", "digest",
    "approval", "environment", "cases", "output", "trace", "pool", "goal", "beside", "feed",
    "document", "sha256", "columns", "recipe", "harness",
})  # fmt: skip
"""In the lab's own JSON, these hold what it looks things up by."""
_QUOTED_FIELDS = frozenset({
    "argv", "command", "config", "note", "reason", "reasons", "kill_reason", "question", "detail",
    "diff_summary", "objections", "paths", "changed", "added", "left", "models", "fingerprints",
})  # fmt: skip
"""And these hold what somebody else wrote, though it be a single word."""

_EVERYDAY = re.compile(r"[A-Za-z][a-z]{0,15}(?:[ _./-][a-z]{1,15}){0,2}|[A-Z]{,15}|[\d.a-f]{,15}")
_LABEL = re.compile(r"""(?:\w(?: ?=|: |["']:)|\b(?:step|iter|epoch|seed) ) *$""", re.IGNORECASE)
_SECRET_LABEL = re.compile(r"pass|pw|pin\b|secret|key|token(?!s)|auth|login", re.IGNORECASE)
_LONGEST_BY_CHANCE = 11
_CONTEXT = 64

Names = Callable[[], Collection[str]]


class _Form(NamedTuple):
    """One way in which a known secret is spelled."""

    text: str
    variable: str
    everyday: bool = False
    """A word or a number, which other words and numbers may hold by chance."""
    before: int = 0
    after: int = 0
    """In base64, the characters that it shares with its neighbours."""


def _forms(secret: str, variable: str) -> Iterator[_Form]:
    lines = (line.strip() for line in secret.splitlines())
    long_lines = (line for line in lines if len(line) >= 20 and not line.startswith("-----"))
    for text in {secret, secret.replace(" ", "+"), *long_lines}:
        yield _Form(text, variable, bool(_EVERYDAY.fullmatch(text)))
    raw = secret.encode(errors="surrogateescape")
    yield _Form(raw.hex(), variable)
    for offset in range(3):
        first, last = -(-offset * 4 // 3), (offset + len(raw)) * 4 // 3
        before, after = int(offset > 0), int((offset + len(raw)) % 3 > 0)
        for alphabet in (b"+/", b"-_"):
            text = b64encode(bytes(offset) + raw, alphabet).decode()[first:last]
            yield _Form(text, variable, before=before, after=after)


def _by_chance(text: str, start: int, end: int, variable: str) -> bool:
    """Whether a word or number is part of a longer one, of a record's path, or of a measurement."""
    before, after = text[max(0, start - _CONTEXT) : start], text[end : end + 2]
    plain = text[start:end].replace(".", "")
    if after[:1].isalnum() or (before[-1:].isalnum() and not before.endswith(" -p")):
        return len(plain) <= _LONGEST_BY_CHANCE and plain.isalnum()
    if plain.isdigit():
        if re.match(r"\.\d", after) or re.fullmatch(r"\d\.", before[-2:]):
            return True
        line = before.rpartition("\n")[2]
        return bool(_LABEL.search(line)) and not (variable in line or _SECRET_LABEL.search(line))
    return bool(re.search(r"runs/r\d+/[\w/.-]*$", before))


def _in_a_name(text: str, start: int, end: int, names: Collection[str]) -> bool:
    part = text[start:end]
    places = ((name, start - name.index(part)) for name in names if part in name)
    is_in_url = text.startswith("@", end)
    return not is_in_url and any(at >= 0 and text.startswith(name, at) for name, at in places)


class Leak(NamedTuple):
    """A secret in a file that must stay as it is."""

    line: int
    what: str
    from_a_variable: bool

    @property
    def refusal(self) -> str:
        """Why the file cannot be committed, and what fixes that."""
        advice = "Take it out."
        if self.from_a_variable:
            advice += (
                " If it is a name that matches by chance, change that name or the secret. If the"
                " variable holds no secret, end its name in _NAME, and leave it out of .lab-redact."
            )
        return f"holds {self.what}, and all that the lab commits is public. {advice}"


class Redactor:
    def __init__(self, variables_by_secret: Mapping[str, str], names: Names = tuple) -> None:
        """`names` gives those that the record has published, which no rewriting could hide."""
        self._names = names
        self._forms = dict.fromkeys(
            form
            for secret, variable in variables_by_secret.items()
            if len(secret) >= known_secrets.SHORTEST and secret not in MARKER
            for form in _forms(secret, variable)
        )

    @classmethod
    def for_project(cls, root: Path, names: Names = tuple) -> "Redactor":
        return cls(known_secrets.of_project(root), names)

    def text(self, text: str) -> str:
        return self._without(text, everyday=True)

    def value(self, value: Any) -> Any:
        """Anybody's JSON, with its keys and strings redacted at every depth."""
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, Mapping):
            return {self.text(key): self.value(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.value(item) for item in value]
        return value

    def document(self, value: Any, field: str = "") -> Any:
        """The lab's own JSON, which it reads back. Its keys, names and paths stay as they are."""
        if field in _QUOTED_FIELDS:
            return self.value(value)
        if isinstance(value, Mapping):
            return {key: self.document(item, key) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.document(item, field) for item in value]
        if not isinstance(value, str) or field in _OWN_FIELDS:
            return value
        # One word, such as `failed`, is the lab's own even if it is also somebody's password.
        return self._without(value, everyday=" " in value or "\n" in value)

    def find(self, text: str) -> Leak | None:
        """The first secret in text that must stay as it is, as code."""
        certain = (found for found in self._scan(text, everyday=True) if found.certain)
        if not (first := min(certain, key=lambda found: found.start, default=None)):
            return None
        return Leak(text.count("\n", 0, first.start) + 1, first.what, first.from_a_variable)

    def _without(self, text: str, *, everyday: bool) -> str:
        if not (spans := sorted({found[:2] for found in self._scan(text, everyday=everyday)})):
            return text
        names, parts, done = self._names(), list[str](), 0
        for start, end in spans:
            if _in_a_name(text, start, end, names):
                continue
            if start >= done:  # or else it overlaps the last, and they share a marker
                parts += (text[done:start], MARKER)
            done = max(done, end)
        return "".join((*parts, text[done:]))

    def _scan(self, text: str, *, everyday: bool) -> Iterator[SecretSpan]:
        for reading in DecodedText(text).decoded() if len(text) >= known_secrets.SHORTEST else ():
            finds = [(reading, self._known(reading.text, everyday=everyday))]
            finds += [
                (each, self._known(each.text, everyday=False)) for each in reading.unwrapped()
            ]
            finds += [(reading, credentials.in_text(reading.text))]
            for where, found in finds:
                for each in found:
                    start, end = where.written(each.start, each.end)
                    yield each._replace(start=start, end=end)

    def _known(self, text: str, *, everyday: bool) -> Iterator[SecretSpan]:
        for form in (form for form in self._forms if form.text in text):
            end = 0
            while (start := text.find(form.text, end)) >= 0:
                end = start + len(form.text)
                if form.everyday and (not everyday or _by_chance(text, start, end, form.variable)):
                    continue
                span = max(0, start - form.before), min(len(text), end + form.after)
                yield SecretSpan(*span, f"the value of {form.variable}", from_a_variable=True)
