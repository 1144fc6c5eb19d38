"""The firewall between exploring and confirming. It fails closed, for any kind of unit.

An entry describes one seed, row or task: its `id`, a digest of its `content`, its `role`, and
whether it is declared `exposed`. Entries come from files, so no field is trusted.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

Entry = Mapping[str, object]
CONFIRMATION, EXPLORATION = "confirmation", "exploration"


@dataclass(frozen=True)
class Exposure:
    """What the record shows to have been seen already, of one kind of unit."""

    ids: Collection[str] = frozenset()
    contents: Collection[str] = frozenset()


def breaches(entries: Iterable[Entry], exposure: Exposure) -> dict[str, list[str]]:
    """The ids that a confirmation must refuse, by reason. Only an empty answer admits them."""
    listed = list(entries)
    if not listed:
        return {"listed, so none can be shown to be fresh": []}
    ids, contents = (Counter(str(entry.get(key)) for entry in listed) for key in ("id", "content"))
    found: dict[str, list[str]] = {}
    for entry in listed:
        repeated = ids[str(entry.get("id"))] > 1 or contents[str(entry.get("content"))] > 1
        if reason := _fault(entry, exposure) or ("drawn more than once" if repeated else None):
            found.setdefault(reason, []).append(str(entry.get("id")))
    return found


def _fault(entry: Entry, exposure: Exposure) -> str | None:
    id, content, exposed = entry.get("id"), entry.get("content"), entry.get("exposed")
    if not (isinstance(id, str) and id and isinstance(content, str) and content):
        return "without an id or a digest"
    if not isinstance(exposed, bool):
        return "without an `exposed` flag that is true or false"
    if exposed or id in exposure.ids:
        return "already exposed"
    if content in exposure.contents:
        return "the same in content as one already exposed"
    if entry.get("role") != CONFIRMATION:
        return "not kept for confirmation"
    return None


def words(kind: str, found: Mapping[str, list[str]]) -> str:
    """Such as "2 seeds already exposed (7, 12)"."""
    return "; ".join(
        f"{len(ids)} {kind}{'s' * (len(ids) != 1)} {reason}" + _examples(ids)
        for reason, ids in found.items()
    )


def _examples(ids: list[str]) -> str:
    return f" ({', '.join(ids[:3])}{', …' * (len(ids) > 3)})" if ids else ""
