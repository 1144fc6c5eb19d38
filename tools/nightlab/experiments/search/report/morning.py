"""A search in a terminal."""

from collections.abc import Iterator, Sequence

from nightlab.experiments.search.history import NOT_RUN
from nightlab.experiments.search.report.account import SearchAccount
from nightlab.experiments.search.rows import CandidateRow
from nightlab.record.transaction import shorten

_BARS = "▁▂▃▄▅▆▇█"
_CHART_WIDTH = 50
_MOST_KEPT, _LATEST = 8, 3
_MOST_DIFF_LINES = 30


def lines(search: SearchAccount) -> Iterator[str]:
    tried, name = search.rows, search.id
    if chart := _best_so_far(search):
        yield chart
    kept = [row for row in tried[1:] if row.kept][-_MOST_KEPT:]
    ran = [row for row in tried if row.outcome not in NOT_RUN]
    shown = [row for row in tried if row in (tried[0], *kept, *ran[-_LATEST:])]
    yield from _table(shown)
    if len(shown) < len(tried):
        yield "`lab candidates` lists every idea, and why each was kept or not."
    if search.certificate:
        yield f"{name}: {search.gain_words} in the search. Certified: {search.certified}."
    if search.history.close and search.history.close.branch:
        yield f"The winner is on the branch {search.history.close.branch}."
    if search.awaits_approval and (diff := search.diff.splitlines()):
        yield from diff[:_MOST_DIFF_LINES]
        if len(diff) > _MOST_DIFF_LINES:
            yield f"… `lab candidates winner --exp {name}` prints the whole diff."


def _best_so_far(search: SearchAccount) -> str | None:
    scores: list[float] = []
    for each in search.history.judged:
        scores += [each.score] if each.kept and each.score is not None else scores[-1:]
    if not scores or (low := min(scores)) == (high := max(scores)):
        return None
    count = min(len(scores), _CHART_WIDTH)
    drawn = (scores[index * (len(scores) - 1) // (count - 1)] for index in range(count))
    bars = "".join(_BARS[round((each - low) / (high - low) * (len(_BARS) - 1))] for each in drawn)
    return f"Best {search.start.metric} so far: {scores[0]:.6g} {bars} {scores[-1]:.6g}"


def _table(rows: Sequence[CandidateRow]) -> Iterator[str]:
    scores = max(len(row.score_words) for row in rows)
    outcomes = max(len(row.outcome) for row in rows)
    for row in rows:
        idea = shorten(row.words, 60)
        yield f"{row.id}  {row.score_words:<{scores}}  {row.outcome:<{outcomes}}  {idea}"
