"""One spelling for what Unicode lets people write in several ways."""

import re
import unicodedata

SWITCHES = {"true": True, "false": False}

# Putting a pile of accents in order takes time by the square of its height, and no word has one.
_PILE = re.compile(r"[^\w\s]{200}")
_OTHER_DIGIT = re.compile(r"(?![0-9])\d")
_SIGNS = str.maketrans("−\uff0d\uff0b\uff0e\uff0c\uff05\u066b", "--+.,%.")


def composed(text: str) -> str:
    """With each accent joined to its letter. macOS often stores the two apart."""
    return text if text.isascii() or _PILE.search(text) else unicodedata.normalize("NFC", text)


def folded(name: str) -> str:
    """What two names have in common if they differ only in case, accents' form and spaces."""
    return " ".join(composed(name).casefold().split())


def plain_digits(text: str) -> str:
    """With ASCII digits and signs for those of other scripts, and for full-width ones."""
    if text.isascii():
        return text
    return _OTHER_DIGIT.sub(lambda digit: str(int(digit[0])), text).translate(_SIGNS)
