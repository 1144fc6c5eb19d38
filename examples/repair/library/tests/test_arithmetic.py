import pytest
from sundry import arithmetic


def test_clamp_below():
    assert arithmetic.clamp(-1, 0, 5) == 0


def test_clamp_above():
    assert arithmetic.clamp(9, 0, 5) == 5


def test_clamp_reversed():
    with pytest.raises(ValueError, match="reversed"):
        arithmetic.clamp(1, 5, 0)


def test_is_prime_prime():
    assert arithmetic.is_prime(13) is True


def test_is_prime_square():
    assert arithmetic.is_prime(49) is False


def test_is_prime_one():
    assert arithmetic.is_prime(1) is False


def test_factorial_five():
    assert arithmetic.factorial(5) == 120


def test_factorial_three():
    assert arithmetic.factorial(3) == 6


def test_factorial_negative():
    with pytest.raises(ValueError, match="negative"):
        arithmetic.factorial(-1)


def test_fibonacci_tenth():
    assert arithmetic.fibonacci(10) == 55


def test_fibonacci_second():
    assert arithmetic.fibonacci(2) == 1


def test_fibonacci_first():
    assert arithmetic.fibonacci(0) == 0


def test_digit_sum_positive():
    assert arithmetic.digit_sum(1234) == 10


def test_digit_sum_negative():
    assert arithmetic.digit_sum(-56) == 11


def test_digit_sum_zero():
    assert arithmetic.digit_sum(0) == 0


def test_median_odd():
    assert arithmetic.median([9, 1, 5]) == 5


def test_median_even():
    assert arithmetic.median([4, 1, 3, 2]) == 2.5


def test_median_single():
    assert arithmetic.median([7]) == 7


def test_variance_spread():
    assert arithmetic.variance([1, 3, 5]) == 4


def test_variance_flat():
    assert arithmetic.variance([2, 2]) == 0


def test_variance_single():
    with pytest.raises(ValueError, match="numbers"):
        arithmetic.variance([1])


def test_polynomial_quadratic():
    assert arithmetic.polynomial([1, 2, 3], 2) == 11


def test_polynomial_line():
    assert arithmetic.polynomial([2, 1], -3) == -5


def test_polynomial_empty():
    assert arithmetic.polynomial([], 4) == 0


def test_divisors_twelve():
    assert arithmetic.divisors(12) == [1, 2, 3, 4, 6, 12]


def test_divisors_square():
    assert arithmetic.divisors(9) == [1, 3, 9]


def test_divisors_prime():
    assert arithmetic.divisors(7) == [1, 7]


def test_roman_additive():
    assert arithmetic.roman(27) == "XXVII"


def test_roman_subtractive():
    assert arithmetic.roman(14) == "XIV"


def test_roman_nine():
    assert arithmetic.roman(9) == "IX"
