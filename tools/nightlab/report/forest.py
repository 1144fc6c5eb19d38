"""Several arms' intervals on one axis, beside their shared gate: as text, and as an SVG."""

from collections.abc import Iterator, Sequence

from nightlab.judge.types import Claim, Ruling
from nightlab.record.transaction import shorten
from nightlab.report import figures, plot
from nightlab.report.plot import COLOURS, WIDTH, label, line

Intervals = Sequence[tuple[Claim, Ruling]]

_COLUMNS, _NAME_CHARS = 48, 22
_LEFT, _RIGHT, _TOP, _ROW = 170, 530, 30, 26


class _Axis:
    def __init__(self, intervals: Intervals) -> None:
        self.gate = intervals[0][0].gate
        ends = [end for _, each in intervals if each.estimate for end in plot.ends(each.estimate)]
        self._low, high = min([self.gate.value, *ends]), max([self.gate.value, *ends])
        self._span = high - self._low or 1

    def share(self, value: float) -> float:
        return 0.04 + 0.92 * (value - self._low) / self._span

    def marks(self, ruling: Ruling) -> tuple[float, float, float] | None:
        """The interval's ends, and the estimate."""
        if (seen := ruling.estimate) is None:
            return None
        shares = list(map(self.share, plot.ends(seen)))
        return min(shares), max(shares), self.share(seen.value)


def lines(intervals: Intervals) -> Iterator[str]:
    axis, names = _Axis(intervals), [shorten(claim.arm, _NAME_CHARS) for claim, _ in intervals]
    margin, gate = max(map(len, names)) + 2, int(axis.share(axis.gate.value) * _COLUMNS)
    for name, (_, ruling) in zip(names, intervals, strict=True):
        cells = [" "] * _COLUMNS
        cells[gate] = "│"
        if marks := axis.marks(ruling):
            low, high, estimate = (int(share * _COLUMNS) for share in marks)
            cells[low : high + 1] = ("┼" if at == gate else "─" for at in range(low, high + 1))
            cells[estimate] = "●"
        yield f"{name:<{margin}}{''.join(cells)}".rstrip()
    yield f"{'':<{margin + gate}}└ {figures.number(axis.gate.value)}"


def svg(intervals: Intervals) -> str:
    claim = intervals[0][0]
    title = figures.gate(claim, claim.gate) + (f", vs {claim.control}" if claim.control else "")
    bottom = _TOP + _ROW * len(intervals)
    return plot.svg(shorten(title, 90), bottom + 26, "".join(_parts(intervals, title, bottom)))


def _x(share: float) -> float:
    return _LEFT + (_RIGHT - _LEFT) * share


def _parts(intervals: Intervals, title: str, bottom: int) -> Iterator[str]:
    axis = _Axis(intervals)
    at = _x(axis.share(axis.gate.value))
    yield label(0, 17, shorten(title, 90), 'font-weight="600"')
    yield line(_LEFT, bottom, _RIGHT, bottom, 'stroke="currentColor" opacity="0.5"')
    yield line(at, _TOP, at, bottom + 4, 'stroke="currentColor" stroke-dasharray="4 3"')
    yield label(at, bottom + 18, figures.number(axis.gate.value), 'text-anchor="middle"')
    for row, (claim, ruling) in enumerate(intervals):
        y, colour = _TOP + _ROW * row + _ROW // 2, COLOURS[ruling.verdict]
        yield label(0, y + 4, shorten(claim.arm, _NAME_CHARS))
        yield label(WIDTH, y + 4, figures.result(claim, ruling), 'text-anchor="end"')
        if marks := axis.marks(ruling):
            low, high, estimate = map(_x, marks)
            yield line(low, y, high, y, f'stroke="{colour}" stroke-width="3"')
            yield f'<circle cx="{estimate:.1f}" cy="{y}" r="5" fill="{colour}"/>\n'
