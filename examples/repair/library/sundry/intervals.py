"""Functions on half-open intervals, each a pair of its start and its end."""


def overlap(first, second):
    """What both cover, or None."""
    start = max(first[0], second[0])
    end = min(first[1], second[1])
    if start >= end:
        return None
    return start, end


def coalesce(spans):
    """The fewest intervals that cover the same."""
    joined = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1]:
            joined[-1] = (joined[-1][0], max(end, joined[-1][1]))
        else:
            joined.append((start, end))
    return joined


def gaps(spans):
    """What lies between them."""
    found, reached = [], None
    for start, end in sorted(spans):
        if reached is not None and start > reached:
            found.append((reached, start))
        reached = end if reached is None else max(reached, end)
    return found


def busiest(spans):
    """The most that cover any one point."""
    edges = [(start, 1) for start, _ in spans] + [(end, -1) for _, end in spans]
    most = depth = 0
    for _, step in sorted(edges):
        depth += step
        most = max(most, depth)
    return most


def subtract(span, cut):
    """What is left of one without the other."""
    pieces = []
    if span[0] < cut[0]:
        pieces.append((span[0], min(span[1], cut[0])))
    if cut[1] < span[1]:
        pieces.append((max(span[0], cut[1]), span[1]))
    return pieces


def schedule(spans):
    """As many as can be kept with none overlapping."""
    kept = []
    spans = sorted(spans, key=lambda span: span[1])
    for start, end in spans:
        if kept and start < kept[-1][1]:
            continue
        kept.append((start, end))
    return kept


def from_points(points):
    """Whole numbers as intervals of neighbours."""
    spans = []
    for point in sorted(set(points)):
        start = point
        if spans and spans[-1][1] == point:
            start = spans.pop()[0]
        spans.append((start, point + 1))
    return spans


def divide(span, parts):
    """Equal pieces of it."""
    if parts < 1:
        raise ValueError("parts must be positive")
    start, end = span
    width = (end - start) / parts
    return [(start + index * width, start + (index + 1) * width) for index in range(parts)]
