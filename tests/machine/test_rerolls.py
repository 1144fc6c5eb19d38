"""Exit 75 is for the infrastructure's faults, and must not become a second throw of the dice."""

import pytest

from support.study import SCORE_SCRIPT, experiment, protocol


def judged(study, before_exiting):
    tried = study.root.parent / "tried"
    first_try = f'[ "$LAB_ARM" = treatment ] && mkdir "{tried}/$LAB_SEED"'
    reroll = f"if {first_try}; then {before_exiting}; exit 75; fi"
    study.write("code/score.sh", f"case $LAB_OUT in */sealed/*) {reroll};; esac\n{SCORE_SCRIPT}")
    study.write("PROTOCOL.md", protocol([experiment()], trial={"write": [str(tried)]}))
    return study.walk_to("decide").results()["H1"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("before_exiting", "reason"), [("echo score: 0", "had a failed trial"), ("true", "more reruns")]
)
def test_it_earns_no_finding(study, before_exiting, reason):
    result = judged(study, before_exiting)
    assert result["finding"] == "UNCERTAIN"
    assert reason in result["reason"]
