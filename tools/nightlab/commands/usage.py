"""lab model, lab usage"""

import argparse
from datetime import date

from nightlab.commands.call import Call, table
from nightlab.commands.parser import Parser
from nightlab.contract.clock import epoch, timestamp
from nightlab.contract.events import Event
from nightlab.machine import provenance
from nightlab.record.strict_json import Json

_WEIGHTS = {"input": 1, "output": 5, "cache_write": 1.25, "cache_read": 0.1}
"""What each kind of token costs, in input tokens."""


def _day(text: str) -> str:
    try:
        return date.fromisoformat(text).isoformat()
    except ValueError:
        raise argparse.ArgumentTypeError(f"`{text}` is not a date such as 2026-01-31") from None


def _model_parser(parser: Parser) -> None:
    parser.does(model, "reading", json=True)


def _usage_parser(parser: Parser) -> None:
    parser.does(usage, "reading", json=True)
    parser.add_argument("--since", type=_day, metavar="YYYY-MM-DD", help="in UTC")


def model(call: Call) -> None:
    agent = provenance.agent(call.lab)
    served = ", ".join(agent["served"]) or "unknown"
    text = f"requested: {agent['requested']} ({agent['requested_source']})\n"
    call.report(agent, f"{text}served: {served} ({agent['served_source']})")


def _row(ended: Event) -> Json:
    data = ended["data"]
    start = timestamp(epoch(ended["ts"]) - data.get("seconds", 0))
    row = {
        "session": data.get("session"),
        "start": start,
        "date": start[:10],
        "role": "phase",
        "phase": data.get("phase_ran"),
        "run": data.get("run_ran", ended["run"]),
        "source": "transcript" if data.get("tokens") else "none",
        "cost_usd": data.get("cost_usd"),
    }
    if not (models := data.get("tokens")):
        return row
    total = {kind: sum(counts[kind] for counts in models.values()) for kind in _WEIGHTS}
    return row | {
        "turns": data["turns"],
        "sub_turns": data["subagent_turns"],
        "models": models,
        "total": total,
        "sub": data["subagent_tokens"],
        "in_equiv": round(sum(total[kind] * weight for kind, weight in _WEIGHTS.items())),
    }


def usage(call: Call) -> None:
    ended = (event for event in call.lab.record.events() if event["type"] == "session.end")
    rows = [row for row in map(_row, ended) if row["date"] >= (call.args.since or "")]
    lines = (
        (
            row["start"], row["run"], row["phase"], ", ".join(row.get("models", "-")),
            row.get("turns", "-"), row.get("in_equiv", "-"),
            "unknown" if row["cost_usd"] is None else f"${row['cost_usd']:.2f}",
        )
        for row in rows
    )  # fmt: skip
    header = ("start", "run", "phase", "models", "turns", "input equivalents", "cost")
    call.report(rows, table(header, lines) if rows else "No sessions yet.")


PARSERS = {"model": _model_parser, "usage": _usage_parser}
