"""What a search freezes when it starts."""

import shlex

from nightlab.experiments.search.history import SearchHistory
from nightlab.experiments.search.spec import WITHOUT_A_BUDGET, SearchSpec
from nightlab.record import code, files, strict_json
from nightlab.record.store import Record

_MOST_NAMED = 3
_OF_THE_CERTIFICATE = {"units", "design", "expect", "worst", "looks", "smoke"}
_NEWER_KEYS = ("unit", "pattern", "curve", "advice", "run")
"""Of a search and of its guards. They count only where set, so that a released digest holds."""


def digest(spec: SearchSpec) -> str:
    goal = spec.model_dump(mode="json", exclude=_OF_THE_CERTIFICATE)
    goal |= {key: usual for key, usual in WITHOUT_A_BUDGET.items() if goal[key] is None}
    for keys in (goal, *goal["guards"]):
        for unset in [key for key in _NEWER_KEYS if keys.get(key, "") is None]:
            del keys[unset]
    return files.sha256(strict_json.line(goal))


def stale(spec: SearchSpec, history: SearchHistory, record: Record) -> str | None:
    """Why a search that has started no longer speaks for the plan and the code."""
    if (start := history.start) is None:
        return None
    abandon = 'run `lab run abandon --reason "…"`.'
    if start.goal != digest(spec):
        fault = f"The plan has changed the goal of {spec.id}, which its search had frozen."
        return f"{fault} Put it back, or {abandon}"
    if changed := code.differing(record, start.commit, start.edit):
        back = f"git restore --source={start.commit[:12]} --staged --worktree -- "
        back += f"{shlex.join(changed[:_MOST_NAMED])} && git commit -m 'Undo an edit'"
        return (
            f"{changed[0]} has changed since the search of {spec.id} started from it. Put it back "
            f"with `{back}`, or {abandon}"
        )
    return None
