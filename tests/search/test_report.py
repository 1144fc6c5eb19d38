from xml.etree import ElementTree

import pytest

from support.searching import X, search, with_agent

pytestmark = pytest.mark.slow


def test_the_report_puts_the_search_beside_its_certificate(study):
    guard = {"metric": "size", "direction": "<=", "value": 5, "of": "each"}
    search(study, parameters={"x": {**X, "halve_for": "guard"}}, guards=[guard], candidates=3)
    with_agent(study, {"x": 7})
    study.walk_to("pilot").lab("loop", "--max-iterations", 2)
    assert "Search exp01: 3 of 3 candidates; c002 is the best" in study.lab("status").out
    study.lab("loop")

    report, closed = study.read("REPORT.md"), study.last("search.closed")
    gain = closed["winner"]["score"] - closed["start"]["score"]
    row = next(line for line in report.splitlines() if line.startswith("| 1 | exp01 | score |"))
    searched, certified, _, verdict = (cell.strip() for cell in row.split("|")[4:8])
    assert float(searched) == pytest.approx(gain, abs=0.001)
    assert (float(certified.split()[0]), verdict) == (pytest.approx(0.2, abs=0.01), "**GO**")
    assert "Best valid: c002" in report
    assert "x 1 → 3" in report
    assert "Best observed: c001" in report
    assert "| c001 | broken guard | c002: Back towards the guard. | better |" in report

    assert "(runs/r001/search-exp01.svg)" in report
    assert "(search-exp01.svg)" in study.read("runs/r001/summary.md")
    drawn = ElementTree.fromstring(study.read("runs/r001/search-exp01.svg"))
    start, broken, winner = (float(dot.get("cy")) for dot in drawn.findall("{*}circle")[:3])
    assert broken < winner < start
    study.lab("report", "--html", study.root.parent / "page.html")
    page = (study.root.parent / "page.html").read_text()
    assert (page.count("<svg"), page.count("The candidates of exp01")) == (3, 1)
    study.lab("report", "--prose", f"For H1, the search had shown a gain of {gain:.3f}.")
