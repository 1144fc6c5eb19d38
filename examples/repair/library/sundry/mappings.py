"""Functions on dictionaries."""


def invert(mapping):
    """For each value, the keys that have it."""
    keys = {}
    for key, value in mapping.items():
        if value not in keys:
            keys[value] = []
        keys[value].append(key)
    return keys


def tally(items):
    """How often each item occurs."""
    counts = {}
    for item in items:
        counts[item] = counts.get(item, 0) + 1
    return counts


def merge(base, extra):
    """`base` with `extra` laid over it, at every depth."""
    merged = dict(base)
    for key, value in extra.items():
        if isinstance(value, dict) and isinstance(merged.get(key), dict):
            value = merge(merged[key], value)
        merged[key] = value
    return merged


def lookup(nested, path, default=None):
    """The value at a dotted path."""
    for key in path.split("."):
        if not isinstance(nested, dict) or key not in nested:
            return default
        nested = nested[key]
    return nested


def dotted(nested, prefix=""):
    """A nested dictionary as a flat one, with dotted keys."""
    flat = {}
    for key, value in nested.items():
        if isinstance(value, dict):
            flat.update(dotted(value, f"{prefix}{key}."))
        else:
            flat[prefix + key] = value
    return flat


def pick(mapping, keys):
    """Only these keys, where it has them."""
    picked = {}
    for key in keys:
        if key not in mapping:
            continue
        picked[key] = mapping[key]
    return picked


def changed_keys(before, after):
    """The keys that were added, removed or given another value."""
    changed = set(before) ^ set(after)
    for key in set(before) & set(after):
        if before[key] != after[key]:
            changed.add(key)
    return sorted(changed)


def shares(weights):
    """Each weight as a share of their sum."""
    total = sum(weights.values())
    if total <= 0:
        raise ValueError("the weights sum to nothing")
    return {key: weight / total for key, weight in weights.items()}


def parse_query(query):
    """The pairs of a query string."""
    pairs = {}
    query = query.removeprefix("?")
    for part in filter(None, query.split("&")):
        key, _, value = part.partition("=")
        pairs[key] = value
    return pairs


def group_by(items, key):
    """The items, in lists by their key."""
    groups = {}
    for item in items:
        group = groups.setdefault(key(item), [])
        group.append(item)
    return groups
