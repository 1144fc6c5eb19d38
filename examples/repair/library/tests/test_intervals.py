import pytest
from sundry import intervals


def test_overlap_partial():
    assert intervals.overlap((0, 5), (3, 8)) == (3, 5)


def test_overlap_touching():
    assert intervals.overlap((0, 1), (1, 2)) is None


def test_overlap_apart():
    assert intervals.overlap((0, 1), (5, 6)) is None


def test_coalesce_chain():
    assert intervals.coalesce([(2, 5), (0, 3)]) == [(0, 5)]


def test_coalesce_apart():
    assert intervals.coalesce([(0, 1), (2, 3)]) == [(0, 1), (2, 3)]


def test_coalesce_nested():
    assert intervals.coalesce([(0, 9), (1, 2)]) == [(0, 9)]


def test_gaps_one():
    assert intervals.gaps([(0, 1), (3, 4)]) == [(1, 3)]


def test_gaps_nested():
    assert intervals.gaps([(0, 5), (1, 2), (6, 7)]) == [(5, 6)]


def test_gaps_none():
    assert intervals.gaps([(0, 2), (2, 3)]) == []


def test_busiest_stacked():
    assert intervals.busiest([(0, 5), (1, 3), (2, 4)]) == 3


def test_busiest_in_turn():
    assert intervals.busiest([(0, 1), (1, 2)]) == 1


def test_busiest_empty():
    assert intervals.busiest([]) == 0


def test_subtract_middle():
    assert intervals.subtract((0, 9), (3, 5)) == [(0, 3), (5, 9)]


def test_subtract_end():
    assert intervals.subtract((0, 9), (5, 12)) == [(0, 5)]


def test_subtract_start():
    assert intervals.subtract((3, 9), (0, 5)) == [(5, 9)]


def test_schedule_skips_the_long():
    assert intervals.schedule([(0, 9), (1, 2), (3, 4)]) == [(1, 2), (3, 4)]


def test_schedule_clash():
    assert intervals.schedule([(1, 4), (0, 2)]) == [(0, 2)]


def test_schedule_empty():
    assert intervals.schedule([]) == []


def test_from_points_two_runs():
    assert intervals.from_points([1, 2, 5]) == [(1, 3), (5, 6)]


def test_from_points_unsorted():
    assert intervals.from_points([3, 2, 2]) == [(2, 4)]


def test_from_points_empty():
    assert intervals.from_points([]) == []


def test_divide_halves():
    assert intervals.divide((0, 4), 2) == [(0, 2), (2, 4)]


def test_divide_whole():
    assert intervals.divide((1, 2), 1) == [(1, 2)]


def test_divide_no_parts():
    with pytest.raises(ValueError, match="positive"):
        intervals.divide((0, 1), 0)
