"""With trials in parallel, a look leaves no slot empty, and decides as it would one at a time."""

from collections import Counter

import pytest

from support.study import experiment, protocol


@pytest.mark.slow
def test_units_past_a_look_fill_its_last_round_and_do_not_count(study):
    study.write("PROTOCOL.md", protocol([experiment(units=20)], trial={"parallel": 5}))
    (claim,) = study.walk_to("decide").results()["H1"]["claims"]
    ran = Counter(e["data"]["purpose"] for e in study.events("trial.done"))
    assert (ran["first"], ran["replication"]) == (2 * 15, 2 * 15)
    assert (claim["first"]["units"], claim["replication"]["units"]) == (12, 12)
    assert claim["verdict"] == "GO"
    study.lab("verify")
