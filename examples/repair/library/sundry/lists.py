"""Functions on lists."""


def chunks(items, size):
    """Consecutive pieces of this size. The last may be shorter."""
    if size < 1:
        raise ValueError("size must be positive")
    pieces = []
    for start in range(0, len(items), size):
        pieces.append(items[start : start + size])
    return pieces


def unique(items):
    """The first of each item, in order."""
    seen, kept = set(), []
    for item in items:
        if item not in seen:
            kept.append(item)
        seen.add(item)
    return kept


def flatten(nested):
    """The leaves of nested lists."""
    leaves = []
    for item in nested:
        if isinstance(item, list):
            leaves.extend(flatten(item))
        else:
            leaves.append(item)
    return leaves


def rotate(items, steps):
    """Move each item this many places to the left, and wrap around."""
    if not items:
        return []
    steps %= len(items)
    return items[steps:] + items[:steps]


def partition(items, test):
    """Those that pass the test, and those that do not."""
    passed, failed = [], []
    for item in items:
        if test(item):
            passed.append(item)
        else:
            failed.append(item)
    return passed, failed


def running_totals(numbers):
    """The sum so far, at each number."""
    total, totals = 0, []
    for number in numbers:
        total += number
        totals.append(total)
    return totals


def run_lengths(items):
    """Each run of equal items, as the item and its count."""
    runs = []
    for item in items:
        if runs and runs[-1][0] == item:
            runs[-1] = (item, runs[-1][1] + 1)
        else:
            runs.append((item, 1))
    return runs


def interleave(first, second):
    """One from each in turn, and then what is left."""
    mixed = []
    for pair in zip(first, second, strict=False):
        mixed.extend(pair)
    used = len(mixed) // 2
    return mixed + first[used:] + second[used:]


def longest_rise(numbers):
    """The length of the longest stretch that rises at each step."""
    best = length = 0
    for index, number in enumerate(numbers):
        if index and number <= numbers[index - 1]:
            length = 0
        length += 1
        best = max(best, length)
    return best


def best_stretch(numbers):
    """The largest sum of neighbours, or 0."""
    best = current = 0
    for number in numbers:
        current += number
        if current < 0:
            current = 0
        best = max(best, current)
    return best
