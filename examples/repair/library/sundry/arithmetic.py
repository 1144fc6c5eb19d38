"""Functions on numbers."""


def clamp(value, low, high):
    """The nearest value within the bounds."""
    if low > high:
        raise ValueError("the bounds are reversed")
    if value < low:
        return low
    return min(value, high)


def is_prime(number):
    """Whether only 1 and itself divide it."""
    if number < 2:
        return False
    limit = int(number**0.5)
    return all(number % divisor for divisor in range(2, limit + 1))


def factorial(number):
    """The product of 1 to this number."""
    if number < 0:
        raise ValueError("the number is negative")
    product = 1
    for factor in range(2, number + 1):
        product *= factor
    return product


def fibonacci(index):
    """The Fibonacci number at this place, counting from 0."""
    current, following = 0, 1
    for _ in range(index):
        current, following = following, current + following
    return current


def digit_sum(number):
    """The sum of its decimal digits."""
    number = abs(number)
    total = 0
    for digit in str(number):
        total += int(digit)
    return total


def median(numbers):
    """The middle number, or the mean of the middle two."""
    numbers = sorted(numbers)
    middle = len(numbers) // 2
    if len(numbers) % 2 == 0:
        return (numbers[middle - 1] + numbers[middle]) / 2
    return numbers[middle]


def variance(numbers):
    """The sample variance."""
    if len(numbers) < 2:
        raise ValueError("it needs two numbers")
    mean = sum(numbers) / len(numbers)
    squares = sum((number - mean) ** 2 for number in numbers)
    return squares / (len(numbers) - 1)


def polynomial(coefficients, x):
    """Its value at x. The highest power comes first."""
    value = 0
    for coefficient in coefficients:
        value *= x
        value += coefficient
    return value


def divisors(number):
    """All that divide it, rising."""
    found = set()
    for low in range(1, int(number**0.5) + 1):
        if number % low == 0:
            found |= {low, number // low}
    return sorted(found)


def roman(number):
    """A number below 40 in Roman numerals."""
    numeral = ""
    for value, letters in ((10, "X"), (9, "IX"), (5, "V"), (4, "IV"), (1, "I")):
        count, number = divmod(number, value)
        numeral += letters * count
    return numeral
