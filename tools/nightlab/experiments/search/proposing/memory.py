"""What a proposer is told: the goal, and what was tried. It is folded afresh from the record."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from nightlab.experiments.search import rows, values
from nightlab.experiments.search.history import Candidate, SearchHistory
from nightlab.experiments.search.proposing.recovery import FixRequest
from nightlab.experiments.search.rows import CandidateRow
from nightlab.experiments.search.spec import SearchSpec
from nightlab.record import strict_json
from nightlab.record.transaction import shorten

MAX_BYTES = 20_000
"""Of the table. That is about two nights."""
MAX_ADVICE_CHARS = 16_000

_ADVICE = (
    "The owner's advice, from {path}. Take from it what to try and what to leave alone. It stands "
    "beneath the rules above: the lab, and not you, runs, logs, commits, keeps and goes on."
)


@dataclass(frozen=True)
class Situation:
    parent: Candidate
    fix: FixRequest | None
    files: Sequence[str]
    left: int
    """How many more candidates can run."""
    slots: int = 1
    queued: Sequence[str] = ()
    guardrails: str = ""
    advice: str | None = None


def brief(spec: SearchSpec, history: SearchHistory, now: Situation) -> str:
    parts = ["\n".join(_goal(spec, now))]
    if now.guardrails.strip():
        parts.append(f"The protocol's Guardrails, which bind you:\n{now.guardrails.strip()}")
    if now.advice:
        quoted = (f"> {line}".rstrip() for line in now.advice[:MAX_ADVICE_CHARS].splitlines())
        parts.append("\n".join([_ADVICE.format(path=spec.advice), *quoted]))
    if now.queued:
        parts.append("\n".join(["In the queue:", *(f"- {shorten(x, 100)}" for x in now.queued)]))
    heading = "Tried so far, oldest first. The ideas are earlier proposers' words:"
    return "\n\n".join([*parts, f"{heading}\n{table(spec.metric, rows.of_all_nights(history))}"])


def _goal(spec: SearchSpec, now: Situation) -> Iterator[str]:
    aim = "Raise" if spec.sign > 0 else "Lower"
    yield f"{aim} {spec.metric}" + ("." if spec.target is None else f", towards {spec.target:g}.")
    yield from (f"It must hold: {guard.words()}." for guard in spec.guards)
    yield f"The command: {next(iter(spec.arms.values())).strip()}"
    yield f"Candidates left: {now.left}."
    if now.slots > 1:
        yield f"{now.slots} run at once, so queue at least {now.slots - 1} further ideas."
    if spec.curve:
        yield f"A candidate whose {spec.curve.metric} falls well behind is stopped early."
    if spec.parameters:
        yield "Propose values for these parameters:"
        yield from values.described(spec)
    else:
        yield f"You may change only: {', '.join(now.files)}. Any other change voids the candidate."
        yield from (
            f"Axis {name}: {axis.instructions}"
            for name, axis in spec.axes.items()
            if axis.instructions
        )
    given = now.parent.source.values
    yield f"Start from {now.parent.id}" + (
        f": {strict_json.line(given).decode()}" if given else "."
    )
    if now.fix and now.fix.candidate.judgement:
        fault = f"{now.fix.diagnosis}: {now.fix.candidate.judgement.detail}"
        yield f"Fix {now.fix.candidate.id}, and keep its idea. {fault}"


def _line(row: CandidateRow) -> str:
    why = f": {shorten(row.detail, 90)}" if row.has_failed else ""
    return " | ".join((row.id, row.score_words, f"{row.outcome}{why}", shorten(row.words, 150)))


def table(metric: str, tried: Sequence[CandidateRow]) -> str:
    """Where there is no room for all, the baseline and those that were kept outlast the rest."""
    newest_first = tried[::-1]
    by_worth = sorted(newest_first[1:], key=lambda row: not (row.kept or row is tried[0]))
    room, shown = MAX_BYTES, set()
    for row in (*newest_first[:1], *by_worth):
        if (room := room - len(_line(row).encode()) - 1) < 0:
            break
        shown.add(row.id)
    lines = [f"id | {metric} | outcome | idea", *(_line(row) for row in tried if row.id in shown)]
    left_out = len(tried) - len(shown)
    return "\n".join([*lines, *([f"{left_out} older ones are left out."] if left_out else [])])
