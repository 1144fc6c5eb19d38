"""A newcomer can tell where a thing lives."""

import re
from collections import Counter

from support.study import REPOSITORY

SOURCES = sorted((REPOSITORY / "tools/nightlab").rglob("*.py"))


def test_no_folder_but_commands_outgrows_one_screen():
    sizes = Counter(path.parent for path in SOURCES)
    assert {folder.name for folder, files in sizes.items() if files > 22} <= {"commands"}


def test_no_public_class_name_is_used_twice():
    pattern = re.compile(r"^class ([A-Z]\w*)", re.MULTILINE)
    names = Counter(name for path in SOURCES for name in pattern.findall(path.read_text()))
    assert [name for name, count in names.items() if count > 1] == []


def test_no_pattern_repeats_a_group_possessively():
    """Before 3.11.5, as on Debian 12, Python matches too much there. `(?>(?:…)*)` is sound."""
    possessive = re.compile(r"(?<!\\)\)(?:[*+?]|\{+[\d,]+\}+)\+")
    assert [path.name for path in SOURCES if possessive.search(path.read_text())] == []
