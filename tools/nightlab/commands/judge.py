"""lab judge"""

import os
from argparse import Namespace
from collections.abc import Iterator, Sequence
from dataclasses import replace

from nightlab.commands.call import Call
from nightlab.commands.parser import Parser, gate
from nightlab.contract.errors import LabError
from nightlab.judge import rulings, unsealed, verdicts
from nightlab.judge.types import Condition
from nightlab.judge.unsealed import JudgedArm
from nightlab.protocol.tables.runs import Arms, RunTable
from nightlab.record.strict_json import Json
from nightlab.report import figures, forest

_NO_FINDING = (
    "Nothing was sealed, so this is no finding: these runs, this metric or this threshold may have "
    "been picked for their result."
)
_AS_FRACTIONS = "Percentages are read as fractions, so one point is 0.01."
_MOST_LINES = 5
_ODD_RATIO = 0.5


def _parser(parser: Parser) -> None:
    parser.does(judge, "nothing", json=True)
    add = parser.add_argument
    add("file", metavar="FILE", help="a CSV, TSV, JSON Lines or Parquet table of runs")
    add("--metric", metavar="COLUMN", action="append", required=True, help="the scores. Where "
        "each arm has a column of its own, give one for each")  # fmt: skip
    add("--gate", type=gate, required=True, help="what to clear, such as '>= 0.01'")
    add("--arm", metavar="COLUMN", help="what says of each row which arm it is")
    add("--control", metavar="NAME", help="the control's value in --arm, or else its own column")
    add("--only", metavar="NAME", action="append", help="judge this value of --arm, and no other")
    add("--unit", metavar="COLUMN", action="append", default=[], help="what pairs the runs, such "
        "as the seed. Give it again to pair on several")  # fmt: skip
    add("--unpaired", action="store_true", help="cells that share a row are no pair")
    add("--ratio", action="store_true", help="the gate is on the ratio to the control")
    add("--skip-missing", action="store_true", help="runs with no score say nothing of the arm")
    add("--plot", metavar="FILE", help="write the intervals as an SVG")


def _refuse_flags(args: Namespace) -> None:
    faults = {
        "With --arm, give --metric once.": args.arm and len(args.metric) > 1,
        "--only picks among the values of --arm.": args.only and not args.arm,
        "--ratio needs --control.": args.ratio and args.control is None,
        "A gate on a ratio must be above 0, such as '<= 0.9'.": args.ratio
        and args.gate["value"] <= 0,
        "--unit pairs the runs, so it cannot go with --unpaired.": args.unit and args.unpaired,
        "--control names the same column as --metric.": not args.arm
        and args.control in args.metric,
        "--plot writes an SVG, so its name must end in .svg.": args.plot
        and not args.plot.lower().endswith(".svg"),
    }
    if found := [fault for fault, applies in faults.items() if applies]:
        raise LabError(" ".join(found))


def _read(args: Namespace, table: RunTable) -> Arms:
    if args.arm:
        arms = table.long(args.metric[0], args.arm, args.control, args.unit, skip=args.skip_missing)
        arms = table.only(arms, [*args.only, *filter(None, [args.control])]) if args.only else arms
    else:
        arms = table.wide(args.metric, args.control, args.unit, ragged=args.unpaired)
    if set(arms) == {args.control}:
        raise LabError(f"has runs of `{args.control}` alone, and so nothing to compare.", args.file)
    for name in (*filter(None, [args.control]), *([] if _tested(args, arms) else arms)):
        if (count := len(_scores(arms, name))) < 2:
            has = f"has {figures.count(count, 'score')} of `{name}`"
            raise LabError(f"{has}, and it takes two to see any noise.", args.file)
    return arms


def _refuse_a_gate_in_points(args: Namespace, arms: Arms) -> None:
    direction, value = args.gate["direction"], args.gate["value"]
    largest = max((abs(x) for name in arms for x in _scores(arms, name).values()), default=0)
    if not args.ratio and abs(value) >= max(1, largest):
        raise LabError(
            f"{_AS_FRACTIONS} That gate is {value * 100:g} points, which is beyond every score. "
            f"For {value:g}, write '{direction} {value / 100:g}'."
        )


def _scores(arms: Arms, name: str) -> dict[str, float]:
    return {unit: cell.score for unit, cell in arms[name].items() if cell.score is not None}


def _tested(args: Namespace, arms: Arms) -> list[str]:
    return [name for name in arms if name != args.control and len(_scores(arms, name)) > 1]


def _is_paired(args: Namespace) -> bool:
    return bool(args.unit or not (args.arm or args.unpaired))


def _unscored(arms: Arms, name: str) -> list[int]:
    return [cell.line for cell in arms[name].values() if cell.score is None]


def _judged(args: Namespace, arms: Arms, name: str, level: float) -> JudgedArm:
    metric = args.metric[0] if args.arm or args.control is None else "score"
    condition = Condition(metric, **args.gate, of="ratio" if args.ratio else "difference")
    ours, theirs = (
        _scores(arms, name),
        None if args.control is None else _scores(arms, args.control),
    )
    claim = unsealed.claim_on(name, args.control, condition, ours, theirs or {})
    if theirs is not None and not _is_paired(args):
        found = unsealed.unpaired(claim, ours, theirs, level)
    elif (found := unsealed.paired(claim, ours, theirs, level)).n < 2:
        raise LabError(
            f"has {figures.count(found.n, 'unit')} that `{name}` and `{args.control}` share. "
            f"To judge them unpaired, {'leave out --unit' if args.arm else 'pass --unpaired'}.",
            args.file,
        )
    failed = any(_unscored(arms, each) for each in claim.real_arms)
    if failed and found.ruling.verdict != "INCONCLUSIVE" and not args.skip_missing:
        reason = (
            f"It would be {found.ruling.verdict}, but a run with no score may have failed for its "
            "arm's fault. If none did, pass --skip-missing."
        )
        return replace(found, ruling=rulings.undecided(found.ruling, reason))
    return found


def _document(each: JudgedArm) -> Json:
    seen = each.ruling.estimate
    return {
        "arm": each.claim.arm, "verdict": each.ruling.verdict, "reason": each.ruling.reason,
        "estimate": seen and seen.value, "low": seen and seen.low, "high": seen and seen.high,
        "n": each.n, "p": each.p, "method": seen and seen.method, "more_runs": each.more,
    }  # fmt: skip


def _sentence(args: Namespace, each: JudgedArm) -> str:
    claim, ruling = each.claim, each.ruling
    size = figures.count(each.n, "pair" if claim.control and _is_paired(args) else "run")
    against = f" vs {claim.control}" if claim.control is not None else ""
    said = f"{ruling.verdict}: {claim.arm}{against} is {figures.result(claim, ruling)} on {size}."
    if each.more:
        further = (
            f"About {figures.count(each.more, 'more run')} of each arm would probably settle it."
        )
        return f"{said} {ruling.reason} {further}"
    return f"{said} {ruling.reason}"


def _notes(args: Namespace, arms: Arms, judged: Sequence[JudgedArm], level: float) -> Iterator[str]:
    shared = f", as {len(judged)} arms share the chance of an error" if len(judged) > 1 else ""
    claim = judged[0].claim
    yield (
        f"The threshold: {figures.gate(claim, claim.gate)}. "
        f"Intervals are at {figures.percent(1 - 2 * level)}{shared}."
    )
    for name in arms:
        if lines := _unscored(arms, name):
            named = ", ".join(map(str, lines[:_MOST_LINES])) + ", …" * (len(lines) > _MOST_LINES)
            runs = f"{figures.count(len(lines), 'run')} of {name}"
            yield f"Left out: {runs} with no score (line{'s' * (len(lines) > 1)} {named})."
    for name in (
        each for each in arms if each not in {args.control, *(x.claim.arm for x in judged)}
    ):
        yield f"Left out: {name}, which has fewer than two scores."
    if args.ratio and args.gate["direction"] == ">=" and args.gate["value"] < _ODD_RATIO:
        yield "That lets the arm be far below the control. As a ratio, 1% more is '>= 1.01'."
    way = 1 if args.gate["direction"] == ">=" else -1
    if args.control is not None and not args.ratio and way * args.gate["value"] < 0:
        yield "That threshold lets the arm be worse than the control. For a gain, change its sign."
    if args.control is not None and _is_paired(args):
        pairs = [(each.claim.arm, args.control) for each in judged]
        for lacking, other in (*pairs, *(pair[::-1] for pair in pairs)):
            if count := len(arms[other].keys() - arms[lacking].keys()):
                units = f"{figures.count(count, 'unit')} of {other}'s"
                yield f"Left out: {units} that {lacking} lacks. If those runs failed, it is hidden."
    elif args.control is not None and args.arm:
        yield "The runs are taken as unpaired. If the arms share their seeds, name those in --unit."
    if args.unpaired and not args.arm and len(set(map(len, arms.values()))) > 1:
        yield "Cells with no score at the end of a column are taken for runs that were not made."
    yield _NO_FINDING


def judge(call: Call) -> None:
    args = call.args
    _refuse_flags(args)
    table = RunTable(call.cwd / os.path.expanduser(args.file), args.file, args.metric[0])
    arms = _read(args, table)
    if table.has_percentages:
        _refuse_a_gate_in_points(args, arms)
    tested = _tested(args, arms)
    level = unsealed.LEVEL / len(tested)
    judged = [_judged(args, arms, name, level) for name in tested]
    verdict = verdicts.of_experiment(each.ruling.verdict for each in judged)
    deciding = min(judged, key=lambda each: (each.ruling.verdict != verdict, each.p or 0))
    rows, claim = [forest.Whisker.of(x.claim, x.ruling) for x in judged], deciding.claim
    if args.plot:
        title = figures.gate(claim, claim.gate) + (f", vs {claim.control}" if claim.control else "")
        drawn = forest.svg(title, rows, claim.gate.value)
        try:
            (call.cwd / os.path.expanduser(args.plot)).write_text(drawn, "utf-8")
        except OSError as error:
            raise LabError(f"cannot be written: {error.strerror}.", args.plot) from None
    notes = [*[_AS_FRACTIONS] * table.has_percentages, *_notes(args, arms, judged, level)]
    sentences = [_sentence(args, each) for each in judged]
    call.report(
        {**_document(deciding), "arms": list(map(_document, judged)), "notes": notes},
        "\n\n".join(
            filter(None, map("\n".join, (sentences, forest.lines(rows, claim.gate.value), notes)))
        ),
    )


PARSERS = {"judge": _parser}
