import pytest
from sundry import lists


def test_chunks_even():
    assert lists.chunks([1, 2, 3, 4], 2) == [[1, 2], [3, 4]]


def test_chunks_ragged():
    assert lists.chunks([1, 2, 3], 2) == [[1, 2], [3]]


def test_chunks_negative_size():
    with pytest.raises(ValueError, match="positive"):
        lists.chunks([1], -1)


def test_unique_repeats():
    assert lists.unique([2, 1, 2, 3, 1]) == [2, 1, 3]


def test_unique_letters():
    assert lists.unique("abba") == ["a", "b"]


def test_unique_empty():
    assert lists.unique([]) == []


def test_flatten_deep():
    assert lists.flatten([1, [2, [3, [4]]]]) == [1, 2, 3, 4]


def test_flatten_flat():
    assert lists.flatten([1, 2]) == [1, 2]


def test_flatten_hollow():
    assert lists.flatten([[], [[]]]) == []


def test_rotate_left():
    assert lists.rotate([1, 2, 3], 1) == [2, 3, 1]


def test_rotate_past_the_end():
    assert lists.rotate([1, 2, 3], 5) == [3, 1, 2]


def test_rotate_empty():
    assert lists.rotate([], 2) == []


def test_partition_mixed():
    assert lists.partition([0, 1, 2], bool) == ([1, 2], [0])


def test_partition_letters():
    assert lists.partition("aB", str.isupper) == (["B"], ["a"])


def test_partition_empty():
    assert lists.partition([], bool) == ([], [])


def test_running_totals_rising():
    assert lists.running_totals([1, 2, 3]) == [1, 3, 6]


def test_running_totals_signed():
    assert lists.running_totals([5, -5]) == [5, 0]


def test_running_totals_empty():
    assert lists.running_totals([]) == []


def test_run_lengths_runs():
    assert lists.run_lengths("aab") == [("a", 2), ("b", 1)]


def test_run_lengths_return():
    assert lists.run_lengths("abba") == [("a", 1), ("b", 2), ("a", 1)]


def test_run_lengths_empty():
    assert lists.run_lengths("") == []


def test_interleave_equal():
    assert lists.interleave([1, 3], [2, 4]) == [1, 2, 3, 4]


def test_interleave_longer_second():
    assert lists.interleave([1], [2, 3, 4]) == [1, 2, 3, 4]


def test_interleave_one_empty():
    assert lists.interleave([1, 2], []) == [1, 2]


def test_longest_rise_middle():
    assert lists.longest_rise([5, 1, 2, 3, 0]) == 3


def test_longest_rise_flat():
    assert lists.longest_rise([2, 2, 2]) == 1


def test_longest_rise_empty():
    assert lists.longest_rise([]) == 0


def test_best_stretch_dip():
    assert lists.best_stretch([2, -1, 3]) == 4


def test_best_stretch_fresh_start():
    assert lists.best_stretch([1, -5, 2, 2]) == 4


def test_best_stretch_losses():
    assert lists.best_stretch([-1, -2]) == 0
