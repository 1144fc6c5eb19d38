from sundry import searching


def test_insertion_point_between():
    assert searching.insertion_point([1, 3, 5], 4) == 2


def test_insertion_point_equal():
    assert searching.insertion_point([1, 3, 3], 3) == 1


def test_insertion_point_end():
    assert searching.insertion_point([1, 2], 9) == 2


def test_smallest_by_shortest():
    assert searching.smallest_by(["ccc", "a", "b"], len) == "a"


def test_smallest_by_nearest_zero():
    assert searching.smallest_by([-3, 2], abs) == 2


def test_smallest_by_empty():
    assert searching.smallest_by([], len) is None


def test_pair_with_sum_apart():
    assert searching.pair_with_sum([2, 9, 5], 7) == (0, 2)


def test_pair_with_sum_twins():
    assert searching.pair_with_sum([3, 3], 6) == (0, 1)


def test_pair_with_sum_not_itself():
    assert searching.pair_with_sum([3], 6) is None


def test_majority_clear():
    assert searching.majority([1, 2, 1]) == 1


def test_majority_tie():
    assert searching.majority([1, 2]) is None


def test_majority_empty():
    assert searching.majority([]) is None


def test_is_subsequence_spread():
    assert searching.is_subsequence("ace", "abcde") is True


def test_is_subsequence_whole():
    assert searching.is_subsequence("ab", "ab") is True


def test_is_subsequence_out_of_order():
    assert searching.is_subsequence("ba", "ab") is False


def test_ranks_distinct():
    assert searching.ranks([5, 9, 7]) == [3, 1, 2]


def test_ranks_tie():
    assert searching.ranks([9, 9, 1]) == [1, 1, 3]


def test_ranks_empty():
    assert searching.ranks([]) == []


def test_inversions_reversed():
    assert searching.inversions([3, 2, 1]) == 3


def test_inversions_one_swap():
    assert searching.inversions([1, 3, 2]) == 1


def test_inversions_sorted():
    assert searching.inversions([1, 1, 2]) == 0


def test_edit_distance_classic():
    assert searching.edit_distance("kitten", "sitting") == 3


def test_edit_distance_same():
    assert searching.edit_distance("abc", "abc") == 0


def test_edit_distance_from_nothing():
    assert searching.edit_distance("", "ab") == 2
