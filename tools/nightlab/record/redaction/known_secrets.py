"""Which of the owner's variables hold secrets, and which are ordinary settings."""

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from urllib.parse import unquote

from nightlab.contract import layout
from nightlab.record import files
from nightlab.record.dotenv import read_dotenv
from nightlab.record.redaction import credentials
from nightlab.record.redaction.credentials import looks_random

SHORTEST = 6

_ADDRESSES = re.compile(r"^LAB_NOTIFY$|^NULLSILVER_INGEST_URL$|WEBHOOK(_URL)?$")
_PASSWORD_NAME = re.compile(r"PASS(WORD|WD|PHRASE)|SECRET(?![A-Z])|(^|_)(PASS|PW|PIN)$|_PWD$")
_KEY_NAME = re.compile(r"API_?KEY|(TOKEN|(^|_)(KEY|PAT|AUTH|CRED(ENTIAL)?S?|COOKIE))[_\d]*$")
_SECRET_WORD = re.compile(r"PASS(WORD|WD)|(^|_)(SECRET|KEY|APIKEY|TOKEN|AUTH|WALLET)_")
_SETTING_NAME = re.compile(
    r"""(^|_)(
      MODEL|ARCH|BACKBONE|CHECKPOINT|DATASET|METRIC|NAME|USER|PROJECT|MODE|TYPE|HEADER|REGION|HOST
    | FILE|PATH|DIR|ROOT|HOME|BUCKET|IMAGE|VERSION|COMMIT|SHA|REF|REV|REVISION|SEED|LENGTH|RUN_ID
    | SMILES|SMARTS|INCHI
    )S?$""",
    re.VERBOSE,
)
_DOUBTFUL_NAME = re.compile(
    r"""(^|_)(
      (SORT|PRIMARY|PARTITION|CACHE|METRIC|SCORE|LABEL|TARGET|TEXT|INPUT|OUTPUT|PUBLIC|S3)_KEY
    | (PAD|BOS|EOS|UNK|SEP|CLS|MASK|STOP|START|END|MAX|PER)_TOKEN
    | (FIRST|SECOND|SINGLE|FORWARD|BACKWARD)_PASS
    )$""",
    re.VERBOSE,
)
_SWITCH = re.compile("enabled|disabled|required|optional|default", re.IGNORECASE)
_NUMBERS = re.compile(r"[-+\d.,:%\s\[\]]*+(?:[eE][-+]?\d+)?")
_PATH = re.compile(r"(?:~|\.{1,2}|[A-Z]:|\$\w+)[/\\]|/[a-z_]+(?:/|$)|/(?:Users|Volumes)/")
_FILE = re.compile(r"[\w ./@+=-]+\.[a-z][a-z\d]{1,10}")
_KEY_FILES = (".json", ".pem", ".key", ".pub", ".p12", ".txt")
_URL = re.compile(r"(?<![\w+.-])[\w+.-]++://[^\s,]+")
_TYPED_PASSWORD = re.compile(
    r"""(?=.*\d)(?=.*[a-z]) [^\s{\[]\S*? [!#$%^&*?"] \S*  # summer#2026
    | \S*? (?<![a-z\d]) (?=[a-z\d]{6}) [a-z\d]{0,12}? [a-z][01345][a-z] \S*  # Tr0ub4dor""",
    re.VERBOSE | re.IGNORECASE,
)
_LONGEST_TYPED, _SHORTEST_NUMBER = 64, 12
_ASSIGNED_PASSWORD = re.compile(r"\b(?:password|pwd)\s?=\s?([^\s;&]+)", re.IGNORECASE)
_OPTION = re.compile(
    r"""(?<!\S) (?: --?(?!no-)(?P<flag>\w[\w.-]*+) (?:=|\s++(?!-)) | (?P<key>\w[\w.]*+)= )
    (?P<value> "[^"]*" | '[^']*' | [^\s;]+ )""",
    re.VERBOSE,
)
_ANY_KEY = re.compile(r"(?<!API_)(?<!ACCESS_)(?<!SECRET_)(?<![A-Z])KEY$")
_LOGIN = re.compile(r"[\w.@-]+[:/](?!//)(?P<password>\S+)")


def listed(root: Path) -> set[str]:
    """The names in .lab-redact, in upper case."""
    path = root / layout.REDACT
    lines = files.read_text(path, layout.REDACT).splitlines() if path.exists() else []
    return {name.upper() for line in lines for name in re.findall(r"\w+", line.partition("#")[0])}


def of_project(root: Path) -> dict[str, str]:
    """Each secret, with the name of its variable. Some are too short to redact."""
    names, found = listed(root), dict[str, str]()
    for variables, filed in ((os.environ, False), (read_dotenv(root), True)):
        for name, value in variables.items():
            secrets = _secrets(name.upper(), value.strip(), names, filed=filed)
            found |= dict.fromkeys(filter(None, secrets), name)
    return found


def _secrets(name: str, value: str, names: Collection[str], *, filed: bool) -> Iterator[str]:
    """A variable of .env may be a secret by its looks. Of the many exported ones, few are."""
    if name in names or _is_secret_by_name(name, value):
        yield value
        yield from _URL.findall(value)
        if (login := _LOGIN.fullmatch(value)) and not credentials.is_stock(login["password"]):
            yield login["password"]
    elif filed and not _SETTING_NAME.search(name) and _is_secret_by_looks(value):
        yield value
    if filed or _URL.match(value.removeprefix("jdbc:")):
        inside = [value[f.start : f.end] for f in credentials.passwords(value) if f.certain]
        for password in (*inside, *_ASSIGNED_PASSWORD.findall(value)):
            yield from (password, unquote(password))
    if filed:
        yield from _in_options(value)


def _in_options(value: str) -> Iterator[str]:
    """An option, such as `--password x`, is judged by its name as an exported variable is."""
    for option in _OPTION.finditer(value):
        name = re.sub(r"\W", "_", option["flag"] or option["key"]).upper()
        given = option["value"].strip("\"'")
        # `--key accuracy` names a column.
        if not _ANY_KEY.search(name) or _is_secret_by_looks(given):
            yield from _secrets(name, given, (), filed=False)


def _is_secret_by_name(name: str, value: str) -> bool:
    if _ADDRESSES.search(name):
        return True
    if _SWITCH.fullmatch(value):
        return False
    if _DOUBTFUL_NAME.search(name):
        return _is_secret_by_looks(value)
    if _SETTING_NAME.search(name) or not (_PASSWORD_NAME.search(name) or _KEY_NAME.search(name)):
        return bool(_SECRET_WORD.search(name)) and _may_be_a_key(value)  # as in API_KEY_USER
    if _PASSWORD_NAME.search(name):
        return True
    names_a_file = _PATH.match(value) or value.endswith(_KEY_FILES)
    return not names_a_file or looks_random(value)


def _may_be_a_key(value: str) -> bool:
    long_number = value.isdigit() and len(value) >= _SHORTEST_NUMBER
    return long_number or any(map(_is_secret_by_looks, value.split()[-1:]))


def _is_secret_by_looks(value: str) -> bool:
    if url := _URL.match(value):  # a webhook's, whose path is its key
        return looks_random(url[0].partition("://")[2].partition("/")[2])
    if _NUMBERS.fullmatch(value) or _PATH.match(value) or _FILE.fullmatch(value):
        return False
    return looks_random(value) or (
        len(value) <= _LONGEST_TYPED and bool(_TYPED_PASSWORD.fullmatch(value))
    )
