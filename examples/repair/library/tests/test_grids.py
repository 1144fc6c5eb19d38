import pytest
from sundry import grids


def test_transpose_wide():
    assert grids.transpose([[1, 2, 3], [4, 5, 6]]) == [[1, 4], [2, 5], [3, 6]]


def test_transpose_ragged():
    with pytest.raises(ValueError, match="length"):
        grids.transpose([[1], [2, 3]])


def test_transpose_empty():
    assert grids.transpose([]) == []


def test_identity_two():
    assert grids.identity(2) == [[1, 0], [0, 1]]


def test_identity_one():
    assert grids.identity(1) == [[1]]


def test_identity_empty():
    assert grids.identity(0) == []


def test_multiply_square():
    assert grids.multiply([[1, 2], [3, 4]], [1, 1]) == [3, 7]


def test_multiply_row():
    assert grids.multiply([[2, 0, 1]], [1, 5, 3]) == [5]


def test_multiply_mismatch():
    with pytest.raises(ValueError, match="longer"):
        grids.multiply([[1]], [1, 2])


def test_neighbours_corner():
    assert grids.neighbours(0, 0, 2) == [(0, 1), (1, 0)]


def test_neighbours_centre():
    assert grids.neighbours(1, 1, 3) == [(0, 1), (1, 0), (1, 2), (2, 1)]


def test_neighbours_alone():
    assert grids.neighbours(0, 0, 1) == []


def test_find_second_row():
    assert grids.find([[1, 2], [3, 4]], 4) == (1, 1)


def test_find_first_of_two():
    assert grids.find([[0, 7], [7, 0]], 7) == (0, 1)


def test_find_absent():
    assert grids.find([[1]], 2) is None


def test_pad_short_first():
    assert grids.pad([[1], [2, 3]], 0) == [[1, 0], [2, 3]]


def test_pad_empty_row():
    assert grids.pad([[1], []], None) == [[1], [None]]


def test_pad_empty():
    assert grids.pad([], 0) == []


def test_cheapest_route_square():
    assert grids.cheapest_route([[1, 9], [2, 3]]) == 6


def test_cheapest_route_row():
    assert grids.cheapest_route([[1, 2, 3]]) == 6


def test_cheapest_route_column():
    assert grids.cheapest_route([[4], [5]]) == 9


def test_pascal_three():
    assert grids.pascal(3) == [[1], [1, 1], [1, 2, 1]]


def test_pascal_two():
    assert grids.pascal(2) == [[1], [1, 1]]


def test_pascal_none():
    assert grids.pascal(0) == []
