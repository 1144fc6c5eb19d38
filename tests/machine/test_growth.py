"""Work that must not grow with the project. It is counted in lines parsed, never in seconds."""

import json
import tracemalloc
from collections import Counter

import pytest

from nightlab.contract.events.logged import ErrorLogged, MetricLogged, Noted
from nightlab.record import feed
from nightlab.record.store import Record
from nightlab.record.view import View
from support.study import experiment, protocol


@pytest.fixture
def parsed(monkeypatch):
    """How often each line of the feed has been parsed."""
    counts, parse = Counter(), feed.parse

    def counting(line, *how):
        counts[line.strip()] += 1
        return parse(line, *how)

    monkeypatch.setattr(feed, "parse", counting)
    return counts


def most_often(parsed, event_type, run):
    lines = ((json.loads(line), count) for line, count in parsed.items() if line)
    return max((n for e, n in lines if (e["type"], e["run"]) == (event_type, run)), default=0)


def add_metrics(study, count):
    with Record(study.root).transaction() as tx:
        for step in range(count):
            tx.emit("A step", MetricLogged.from_json({"step": step}))


@pytest.mark.slow
def test_no_run_makes_the_lab_read_earlier_ones_again(study, parsed):
    # No GO, so each run has one stage. The money makes each trial consult the budgets.
    cheap = experiment(treatment=0.5, units=12)
    study.write("PROTOCOL.md", protocol([cheap], budgets={"money_usd": 9, "money_usd_per_day": 9}))
    for run in (1, 2, 3):
        if run > 1:
            study.lab("decide", "rerun", "--reason", "Once more.")
        study.walk_to("pilot")
        add_metrics(study, 5)
        parsed.clear()
        study.walk_to("decide")
    assert most_often(parsed, "metric", 2) == most_often(parsed, "metric", 3) == 0
    assert most_often(parsed, "trial.done", 3) < 24, "which is once for each trial"
    assert most_often(parsed, "trial.launch", 1) == 2, "the firewall's, at the seal and after it"

    parsed.clear()
    assert "Run 3, recomputed" in study.lab("verify").out
    assert most_often(parsed, "metric", 1) == 1
    assert most_often(parsed, "trial.done", 1) == most_often(parsed, "trial.done", 2)


def test_reports_parse_no_metric(started, parsed):
    add_metrics(started, 5)
    started.lab("run", "abandon", "--reason", "Enough.")
    started.lab("state", "set", "phase=init")
    parsed.clear()
    for command in ("status", "status --json", "usage", "findings", "model", "power"):
        started.lab(*command.split())
        assert most_often(parsed, "metric", 1) == 0, command


def test_a_reader_keeps_a_few_bytes_for_each_event_of_the_run(started):
    add_metrics(started, 2000)
    record = View(started.root)
    tracemalloc.start()
    assert len(record.this_run(MetricLogged)) == 2000
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < 2000 * 50


def test_an_event_is_found_by_its_own_type_alone(started):
    with Record(started.root).transaction() as tx:
        tx.emit('"type":"error"', Noted.from_json({"type": "error"}))
        tx.emit("Really one", ErrorLogged.from_json({"type": "note"}))
    record = View(started.root)
    readers = record.this_run(ErrorLogged), record.newest_first(ErrorLogged)
    for found in (*readers, [record.last_in_run(ErrorLogged)]):
        assert [each.event["msg"] for each in found] == ["Really one"]
    assert [event["msg"] for event in record.events(types=["error"])] == ["Really one"]
