import pytest

from nightlab.machine.budget import budgets
from nightlab.machine.study.lab import Host, Lab
from nightlab.record.store import Record
from support.events import trial_result
from support.study import protocol


@pytest.mark.parametrize(
    ("caps", "lacking"), [({"tokens": 10**6}, "unpriced_tokens"), ({"money_usd": 1}, "cost_usd")]
)
def test_a_trials_unpriced_tokens_must_fit_the_budget(study, caps, lacking):
    study.write("PROTOCOL.md", protocol(budgets=caps))
    study.lab("init")
    lab = Lab(Host(Record(study.root)))
    ran = trial_result(unpriced_tokens=2 * 10**6)
    assert budgets.shortfall(lab, budgets.mean_cost(lab, [ran])) == lacking
