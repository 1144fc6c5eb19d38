import pytest
from sundry import graphs


def test_from_edges_chain():
    assert graphs.from_edges(["ab", "bc"]) == {"a": ["b"], "b": ["c"], "c": []}


def test_from_edges_fork():
    assert graphs.from_edges(["ab", "ac"]) == {"a": ["b", "c"], "b": [], "c": []}


def test_from_edges_empty():
    assert graphs.from_edges([]) == {}


def test_reverse_edge():
    assert graphs.reverse({"a": "b", "b": ""}) == {"a": [], "b": ["a"]}


def test_reverse_loop():
    assert graphs.reverse({"a": "a"}) == {"a": ["a"]}


def test_reverse_empty():
    assert graphs.reverse({}) == {}


def test_in_degrees_join():
    assert graphs.in_degrees({"a": "c", "b": "c", "c": ""}) == {"a": 0, "b": 0, "c": 2}


def test_in_degrees_loop():
    assert graphs.in_degrees({"a": "a"}) == {"a": 1}


def test_in_degrees_alone():
    assert graphs.in_degrees({"a": ""}) == {"a": 0}


def test_reachable_chain():
    assert graphs.reachable({"a": "b", "b": "c", "c": ""}, "a") == ["a", "b", "c"]


def test_reachable_cycle():
    assert graphs.reachable({"a": "b", "b": "a", "c": ""}, "b") == ["a", "b"]


def test_reachable_dead_end():
    assert graphs.reachable({"a": "b", "b": ""}, "b") == ["b"]


def test_distances_short_cut():
    assert graphs.distances({"a": "bc", "b": "c", "c": ""}, "a") == {"a": 0, "b": 1, "c": 1}


def test_distances_cycle():
    assert graphs.distances({"a": "b", "b": "a"}, "a") == {"a": 0, "b": 1}


def test_distances_apart():
    assert graphs.distances({"a": "", "b": ""}, "a") == {"a": 0}


def test_build_order_chain():
    assert graphs.build_order({"a": "b", "b": "c", "c": ""}) == ["c", "b", "a"]


def test_build_order_free():
    assert graphs.build_order({"b": "", "a": ""}) == ["a", "b"]


def test_build_order_cycle():
    with pytest.raises(ValueError, match="cycle"):
        graphs.build_order({"a": "b", "b": "a"})


def test_is_path_along():
    assert graphs.is_path({"a": "b", "b": ""}, "ab") is True


def test_is_path_against():
    assert graphs.is_path({"a": "b", "b": ""}, "ba") is False


def test_is_path_empty():
    assert graphs.is_path({"a": ""}, "") is False


def test_height_uneven():
    assert graphs.height({"a": "bc", "b": "d", "c": "", "d": ""}, "a") == 2


def test_height_edge():
    assert graphs.height({"a": "b", "b": ""}, "a") == 1


def test_height_leaf():
    assert graphs.height({"a": ""}, "a") == 0
