"""Functions that search and sort."""


def insertion_point(ordered, value):
    """The first place at which the value could go."""
    low, high = 0, len(ordered)
    for _ in range(len(ordered).bit_length()):
        middle = (low + high) // 2
        if middle < high and ordered[middle] < value:
            low = middle + 1
        else:
            high = middle
    return low


def smallest_by(items, key):
    """The first item with the least key, or None."""
    best = None
    for item in items:
        if best is None or key(item) < key(best):
            best = item
    return best


def pair_with_sum(numbers, total):
    """The places of the first two that add up to the total, or None."""
    places = {}
    for index, number in enumerate(numbers):
        if total - number in places:
            return places[total - number], index
        places[number] = index
    return None


def majority(items):
    """The item that makes up more than half, or None."""
    if not items:
        return None
    leader = max(items, key=items.count)
    if items.count(leader) * 2 <= len(items):
        return None
    return leader


def is_subsequence(short, long):
    """Whether its items occur in the other, in order."""
    matched = 0
    for item in long:
        if matched < len(short) and item == short[matched]:
            matched += 1
    return matched == len(short)


def ranks(scores):
    """1 for the highest. Equal scores share a rank."""
    first = {}
    for place, score in enumerate(sorted(scores, reverse=True), start=1):
        if score not in first:
            first[score] = place
    return [first[score] for score in scores]


def inversions(numbers):
    """How many pairs are out of order."""
    count = 0
    for index, number in enumerate(numbers):
        for later in numbers[index + 1 :]:
            if later < number:
                count += 1
    return count


def edit_distance(first, second):
    """The fewest insertions, deletions and swaps of one item for another."""
    above = list(range(len(second) + 1))
    for number, left in enumerate(first, start=1):
        row = [number]
        for index, right in enumerate(second):
            row.append(min(above[index] + (left != right), above[index + 1] + 1, row[-1] + 1))
        above = row
    return above[-1]
