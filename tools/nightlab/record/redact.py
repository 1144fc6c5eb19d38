"""Keeping secrets out of a record in which everything is public."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from nightlab.contract import layout
from nightlab.record import files
from nightlab.record.dotenv import read_dotenv

MARKER = "[REDACTED]"
SHORTEST_SECRET = 6

# A key starts a word, so "task-specific" stays whole. An escaped line break also starts one.
_SHAPES = (
    r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt]))(?:"
    r"(?:sk-|hf_|gh[pousr]_|github_pat_|xox[abprs]-)[A-Za-z0-9_\-]{8,}"
    r"|(?i:bearer)\s+[A-Za-z0-9_\-.~+/=]{8,}"
    r"|AKIA[A-Z0-9]{12,})"
)
_SECRET_NAME = r"(_KEY|APIKEY|TOKEN|SECRET|PASSWORD|PASSWD|_PASS)$|^LAB_NOTIFY$"
_PLAIN_SETTING = r"[a-z]{,12}|\d{,6}"


def _listed_names(root: Path) -> set[str]:
    path = root / layout.REDACT
    lines = files.read_text(path, layout.REDACT).splitlines() if path.exists() else []
    return {name.upper() for line in lines for name in re.findall(r"\w+", line.partition("#")[0])}


def _forms(secret: str) -> set[str]:
    """How a value shows in a log: as it is, inside a JSON string, or line by line."""
    lines = (line.strip() for line in secret.splitlines())
    return {secret, json.dumps(secret)[1:-1], *(line for line in lines if len(line) >= 20)}


class Redactor:
    def __init__(self, names_by_value: Mapping[str, str]) -> None:
        self._names = {
            form: name
            for value, name in names_by_value.items()
            if len(value) >= SHORTEST_SECRET
            for form in _forms(value)
        }
        literals = [re.escape(value) for value in sorted(self._names, key=len, reverse=True)]
        self._pattern = re.compile("|".join([*literals, _SHAPES]))

    @classmethod
    def for_project(cls, root: Path) -> "Redactor":
        listed = _listed_names(root)

        def is_secret(name: str) -> bool:
            return name.upper() in listed or bool(re.search(_SECRET_NAME, name))

        # A model's name is provenance, and a word such as `control` is part of the record itself.
        filed = [
            (name, value)
            for name, value in read_dotenv(root).items()
            if is_secret(name) or not ("MODEL" in name or re.fullmatch(_PLAIN_SETTING, value))
        ]
        exported = [(name, value) for name, value in os.environ.items() if is_secret(name)]
        return cls({value.strip(): name for name, value in exported + filed})

    def text(self, text: str) -> str:
        return self._pattern.sub(MARKER, text)

    def value(self, value: Any) -> Any:
        """Any JSON value, with its keys and strings redacted at every depth."""
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, Mapping):
            return {self.text(key): self.value(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.value(item) for item in value]
        return value

    def find(self, text: str) -> tuple[int, str] | None:
        """The line and the description of a secret in text that must stay as it is, such as code.

        Names like `hf_hub_download` have a key's shape too, so here a key must also look random.
        """
        for match in self._pattern.finditer(text):
            found = match.group()
            if found in self._names:
                what = f"the value of {self._names[found]}"
            elif len(found) >= 20 and re.search(r"\d.*[A-Z]|[A-Z].*\d|[0-9a-f]{16}", found[1:]):
                what = "what looks like a key"
            else:
                continue
            return text.count("\n", 0, match.start()) + 1, what
        return None
