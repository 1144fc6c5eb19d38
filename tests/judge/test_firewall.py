import numpy as np
import pytest

from nightlab.judge.checks import firewall, lineage
from nightlab.judge.checks.firewall import Exposure
from nightlab.judge.checks.lineage import Cells
from nightlab.protocol.fingerprints import Fingerprints

SEEN = Exposure(ids={"old"}, contents={"seen"})
FRESH = {"id": "a", "content": "1", "role": "confirmation", "exposed": False}
OLD, NEW = 0, 100


def test_fresh_units_are_admitted():
    assert firewall.breaches([FRESH, {**FRESH, "id": "b", "content": "2"}], SEEN) == {}


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"id": "old"}, "already exposed"),
        ({"content": "seen"}, "the same in content"),
        ({"exposed": True}, "already exposed"),
        ({"role": "exploration"}, "not kept for confirmation"),
        *(({"exposed": flag}, "true or false") for flag in ("false", "", 0, None)),
    ],
)
def test_one_bad_unit_is_named(change, reason):
    found = firewall.breaches([{**FRESH, "id": "b", "content": "2"}, FRESH | change], SEEN)
    assert firewall.words("task", found).startswith("1 task ")
    assert reason in firewall.words("task", found)


@pytest.mark.parametrize("key", FRESH)
def test_a_missing_field_is_a_refusal(key):
    assert firewall.breaches([{k: v for k, v in FRESH.items() if k != key}], SEEN)


def test_copies_and_an_empty_list_are_refused():
    copies = [FRESH, {**FRESH, "id": "b"}]
    assert firewall.breaches(copies, SEEN) == {"drawn more than once": ["a", "b"]}
    assert firewall.breaches([], SEEN)


def table(columns, rows, first):
    """Its fingerprints count up from `first`."""
    fingerprints = np.arange(first, first + len(rows), dtype=np.uint64)
    return Cells(list(columns), fingerprints, np.array(rows, np.uint32))


def test_rows_that_lost_what_set_them_apart_are_all_kin():
    old = table("ab", [(n, n % 2) for n in range(20)], OLD)
    kin = lineage.trace(old, table("b", [(0,), (1,)], NEW))
    assert kin.successors(Fingerprints(old.rows[[4]])) == {f"{NEW:016x}"}


def test_an_unrelated_table_is_new_and_a_scrambled_one_cannot_be_followed():
    old = table("ab", [(n, n + 100) for n in range(20)], OLD)
    unrelated = table("cd", [(n + 500, n + 900) for n in range(20)], NEW)
    assert not lineage.trace(old, unrelated).successors(Fingerprints(old.rows))
    scrambled = table("cd", [(n, 119 - n) for n in range(20)], NEW)
    assert lineage.trace(old, scrambled) is None


def test_a_guess_that_finds_only_most_rows_is_refused():
    rows = [(n, int(n < 3), int(3 <= n < 6)) for n in range(20)]
    swapped = [(n, c, b) for n, b, c in [*rows, (20, 0, 0)]]
    assert lineage.trace(table("abc", rows, OLD), table("xyz", swapped, NEW)) is None
