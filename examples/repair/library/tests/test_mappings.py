import pytest
from sundry import mappings


def test_invert_shared():
    assert mappings.invert({"a": 1, "b": 1}) == {1: ["a", "b"]}


def test_invert_distinct():
    assert mappings.invert({"a": 1, "b": 2}) == {1: ["a"], 2: ["b"]}


def test_invert_empty():
    assert mappings.invert({}) == {}


def test_tally_letters():
    assert mappings.tally("aba") == {"a": 2, "b": 1}


def test_tally_numbers():
    assert mappings.tally([7, 7]) == {7: 2}


def test_tally_empty():
    assert mappings.tally([]) == {}


def test_merge_flat():
    assert mappings.merge({"a": 1}, {"a": 2, "b": 3}) == {"a": 2, "b": 3}


def test_merge_deep():
    assert mappings.merge({"a": {"x": 1}}, {"a": {"y": 2}}) == {"a": {"x": 1, "y": 2}}


def test_merge_replaces():
    assert mappings.merge({"a": 1}, {"a": {"x": 1}}) == {"a": {"x": 1}}


def test_lookup_deep():
    assert mappings.lookup({"a": {"b": 1}}, "a.b") == 1


def test_lookup_missing():
    assert mappings.lookup({"a": {}}, "a.b", 0) == 0


def test_lookup_through_a_leaf():
    assert mappings.lookup({"a": 1}, "a.b", 5) == 5


def test_dotted_deep():
    assert mappings.dotted({"a": {"b": {"c": 1}}}) == {"a.b.c": 1}


def test_dotted_mixed():
    assert mappings.dotted({"a": 1, "b": {"c": 2}}) == {"a": 1, "b.c": 2}


def test_dotted_empty():
    assert mappings.dotted({}) == {}


def test_pick_some():
    assert mappings.pick({"a": 1, "b": 2}, "a") == {"a": 1}


def test_pick_absent():
    assert mappings.pick({"a": 1}, "az") == {"a": 1}


def test_pick_none():
    assert mappings.pick({"a": 1}, "z") == {}


def test_changed_keys_edited():
    assert mappings.changed_keys({"a": 1}, {"a": 2}) == ["a"]


def test_changed_keys_all_kinds():
    assert mappings.changed_keys({"a": 1, "b": 1}, {"b": 2, "c": 1}) == ["a", "b", "c"]


def test_changed_keys_same():
    assert mappings.changed_keys({"a": 1}, {"a": 1}) == []


def test_shares_uneven():
    assert mappings.shares({"a": 1, "b": 3}) == {"a": 0.25, "b": 0.75}


def test_shares_zero():
    with pytest.raises(ValueError, match="nothing"):
        mappings.shares({"a": 0})


def test_shares_empty():
    with pytest.raises(ValueError, match="nothing"):
        mappings.shares({})


def test_parse_query_two():
    assert mappings.parse_query("?a=1&b=2") == {"a": "1", "b": "2"}


def test_parse_query_bare():
    assert mappings.parse_query("?flag") == {"flag": ""}


def test_parse_query_empty():
    assert mappings.parse_query("") == {}


def test_group_by_length():
    assert mappings.group_by(["a", "bb", "c"], len) == {1: ["a", "c"], 2: ["bb"]}


def test_group_by_size():
    assert mappings.group_by([-1, 1], abs) == {1: [-1, 1]}


def test_group_by_empty():
    assert mappings.group_by([], len) == {}
