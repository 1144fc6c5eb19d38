"""How every agent under test says that it has repaired the bug."""

import re

HOW = "When you have repaired the bug, end your reply with a line that holds only DONE."

_CLAIM = re.compile(r"^[ \t*`#]*DONE[ \t*`.!\r]*$", re.M)


def made_in(words: str) -> bool:
    return bool(_CLAIM.search(words))
