"""Credentials that give themselves away by their shape, whoever they belong to.

Each pattern starts at a fixed mark and cannot run past the next one, or is bounded. So a scan
takes linear time.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

MARKER = "[REDACTED]"


class SecretSpan(NamedTuple):
    start: int
    end: int
    what: str
    certain: bool = True
    """Whether to refuse code for it. A doubt is enough to redact a log."""
    from_a_variable: bool = False


_WORD = re.compile("[A-Za-z0-9]{8,}")
_SYLLABLE = re.compile("[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+")
_UNSPEAKABLE = re.compile("[^aeiouy]{4}|[jqz][^aeiouyz]|[0-9]", re.IGNORECASE)
_DATE = re.compile(r"20\d\d[01]\d[0-3]\d")
_HEX = re.compile("[0-9a-f]{16}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}", re.IGNORECASE)


def looks_random(text: str) -> bool:
    """Whether it holds something drawn by a machine, and not only words, sizes and dates."""
    return any(map(_is_random, _WORD.findall(text))) or any(
        not digits.isdigit() for digits in _HEX.findall(text)
    )


def _is_random(word: str) -> bool:
    parts = _SYLLABLE.findall(word)
    if any(len(p) > 20 or (len(p) >= 8 and p.isdigit() and not _DATE.match(p)) for p in parts):
        return True
    # `ResNet50v2` has a few scraps. The longer a name is, the likelier it is made of whole words.
    scraps = sum(len(part) < 3 or bool(_UNSPEAKABLE.search(part)) for part in parts)
    return scraps >= max(1, 8 - len(word) // 4)


_KEY = re.compile(
    r"""(?<![A-Za-z0-9])(?:
      (?P<vendors> sk-ant- | gh[pousr]_ | github_pat_ | glpat- | xox[abprs]- | [sr]k_live_ )
        [\w-]{8,}
    | (?: sk- | hf_ | gsk_ | xai- | r8_ | npm_ | pypi- | AIza ) [\w-]{8,}  # names start so too
    | (?P<aws> AKIA [A-Z0-9]{12,} | ASIA [A-Z0-9]{16}\b )
    | (?<![_-]) eyJ [\w-]{8,}+ \. eyJ [\w-]{8,}+ \. [\w-]*  # a JSON web token
    )""",
    re.VERBOSE | re.ASCII,
)
_AUTHORIZATION = re.compile(
    r"""\b(?P<header> authorization \W{1,5} )?
    (?P<value> (?(header) (?:bearer|basic|token) | bearer ) [ \t]{1,8} [\w.~+/=-]{8,} )""",
    re.VERBOSE | re.ASCII | re.IGNORECASE,
)
_URL_PASSWORD = re.compile(
    r"""://(?:
      (?P<user> [^\s:/"'\[]{0,256}+ ) : (?! \d{1,5}[,;?] ) (?P<password> [^\s/"]{1,2048} )
    | [^\s:/"'\[@]{1,256}+ : (?! \d{1,5}[,;?/] | port/ ) (?P<with_slash> [^\s:"'@]{1,256}+ )
    | (?P<token> [\w%-]{16,256}+ )
    ) @ (?! sha256: )""",
    re.VERBOSE,
)
_PARAMETER = re.compile(
    r"""[?&;] (?:[a-z]{1,12}[_-]){0,2} (?: (?P<password> password | passwd | pwd )
    | secret | token | (?:api|account)?key | sig | signature ) = (?P<value> [^\s&;"'<>\\]+ )""",
    re.VERBOSE | re.IGNORECASE,
)
_TEMPLATE = re.compile(r"\$[{(]|\$[A-Za-z_]+$|%[s(]|[{<]|\*+$|\.\.\.|…|\[REDACTED\]$")
_STOCK_PASSWORD = re.compile(
    r"(?:my|your|the)?[_-]?(?:pass(?:word|wd|phrase)?|pwd?|secret|token|key)"
    "|changeme|example|test|tiger|x+",
    re.IGNORECASE,
)
_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----((?>(?:[^-]|-(?!----)){0,16384}))"
)
_KEY_LINE = re.compile(r"(?<!\\)[A-Za-z0-9+/=]{24,}|\[REDACTED\]")


def in_text(text: str) -> Iterator[SecretSpan]:
    yield from _keys(text)
    yield from _authorizations(text)
    yield from passwords(text)
    yield from _private_keys(text)


def _key(match: re.Match[str], group: int | str = 0) -> SecretSpan:
    certain = len(match[group]) >= 20 and looks_random(match[group])
    return SecretSpan(*match.span(group), "what looks like a key", certain)


def _keys(text: str) -> Iterator[SecretSpan]:
    for match in _KEY.finditer(text):
        if match["vendors"] or match["aws"] or looks_random(match[0]):
            yield _key(match)


def _authorizations(text: str) -> Iterator[SecretSpan]:
    for match in _AUTHORIZATION.finditer(text):
        value = match["value"]
        if match["header"] or re.search(r"\d", value) or looks_random(value):
            yield _key(match, "value")


def passwords(text: str) -> Iterator[SecretSpan]:
    """Those in URLs and connection strings. An example's or a default's is not `certain`."""
    for match in _URL_PASSWORD.finditer(text):
        if match["token"]:
            if looks_random(match["token"]):
                yield _key(match, "token")
        else:
            yield from _password(match, "password" if match["password"] else "with_slash")
    for match in _PARAMETER.finditer(text):
        if looks_random(match["value"]):
            yield _key(match, "value")
        elif match["password"]:
            yield from (found._replace(certain=False) for found in _password(match, "value"))


def _password(match: re.Match[str], group: str) -> Iterator[SecretSpan]:
    password = match[group]
    if not _TEMPLATE.match(password):
        stock = password == match.groupdict().get("user") or is_stock(password)
        yield SecretSpan(*match.span(group), "a password in a URL", not stock)


def is_stock(password: str) -> bool:
    return bool(_STOCK_PASSWORD.fullmatch(password))


def _private_keys(text: str) -> Iterator[SecretSpan]:
    """The first and last lines stay, so a key that came in pieces is known once they are joined."""
    for block in _PRIVATE_KEY.finditer(text):
        lines = list(_KEY_LINE.finditer(text, *block.span(1)))
        spans = [line.span() for line in lines if line[0] == MARKER or looks_random(line[0])]
        if spans and text.startswith("-----END", block.end()):
            body = text[spans[0][0] : block.end()].rstrip().removesuffix("\\n").removesuffix("\\r")
            spans = [(spans[0][0], spans[0][0] + len(body))]
        yield from (SecretSpan(a, b, "a private key") for a, b in spans if text[a:b] != MARKER)
