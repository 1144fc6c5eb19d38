"""What a proposer is told: the goal, and what was tried. It is folded afresh from the record."""

from collections.abc import Iterator, Sequence

from nightlab.experiments.search import values
from nightlab.experiments.search.history import Candidate, SearchHistory
from nightlab.experiments.search.recovery import FixRequest
from nightlab.experiments.search.spec import SearchSpec
from nightlab.record import strict_json
from nightlab.record.transaction import shorten

MAX_BYTES = 6000


def brief(
    spec: SearchSpec,
    history: SearchHistory,
    parent: Candidate,
    fix: FixRequest | None,
    files: Sequence[str],
) -> str:
    goal = "\n".join(_goal(spec, history, parent, fix, files))
    heading = "Tried so far, newest first. These are earlier proposers' words:"
    return f"{goal}\n\n{heading}\n{_tried(history)}"


def _goal(
    spec: SearchSpec,
    history: SearchHistory,
    parent: Candidate,
    fix: FixRequest | None,
    files: Sequence[str],
) -> Iterator[str]:
    aim = "Raise" if spec.sign > 0 else "Lower"
    yield f"{aim} {spec.metric}" + ("." if spec.target is None else f", towards {spec.target:g}.")
    yield from (f"It must hold: {guard.words()}." for guard in spec.guards)
    yield f"The command: {next(iter(spec.arms.values())).strip()}"
    yield f"Candidates left: {spec.candidates - len(history.run)}."
    if spec.parameters:
        yield "Propose values for these parameters:"
        yield from values.described(spec)
    else:
        yield f"You may change only: {', '.join(files)}. Any other change voids the candidate."
        yield from (
            f"Axis {name}: {axis.instructions}"
            for name, axis in spec.axes.items()
            if axis.instructions
        )
    yield f"Start from {_line(parent)}"
    if fix and fix.candidate.judgement:
        fault = f"{fix.diagnosis}: {fix.candidate.judgement.detail}"
        yield f"Fix {fix.candidate.id}, and keep its idea. {fault}"


def _line(candidate: Candidate) -> str:
    proposal, judgement = candidate.proposal, candidate.judgement
    settings = (
        f" {strict_json.line(proposal.source.values).decode()}" if proposal.source.values else ""
    )
    score = "" if candidate.score is None else f"{candidate.score:.5g}, "
    outcome = (
        f"{score}{judgement.diagnosis}: {shorten(judgement.detail, 160)}"
        if judgement
        else "not run"
    )
    return f"{candidate.id}{settings} {shorten(proposal.hypothesis, 160)!r} -> {outcome}"


def _tried(history: SearchHistory) -> str:
    """Where there is no room for all, those that were kept outlast the rest."""
    newest_first = history.candidates[::-1]
    by_worth = sorted(newest_first[1:], key=lambda c: not (c.judgement and c.judgement.kept))
    room, shown = MAX_BYTES, set()
    for candidate in (*newest_first[:1], *by_worth):
        if (room := room - len(_line(candidate).encode()) - 3) < 0:
            break
        shown.add(candidate.id)
    lines = [f"- {_line(candidate)}" for candidate in newest_first if candidate.id in shown]
    left_out = len(newest_first) - len(shown)
    return "\n".join([*lines, *([f"- and {left_out} older ones"] if left_out else [])])
