import threading
import time
from itertools import accumulate
from pathlib import Path

import pytest

from nightlab.contract.clock import epoch
from nightlab.driver import admission
from nightlab.machine.budget import budgets, pacing, spend
from nightlab.machine.study import gates
from nightlab.machine.study.lab import Host, Lab
from nightlab.record.store import Record
from support import waiting
from support.events import session_end
from support.study import SCORE_SCRIPT, experiment, protocol

PRICED = 'echo "cost_usd: $(cat "$HOME/shared/price")"\n' + SCORE_SCRIPT


def set_price(usd):
    (Path.home() / "shared").mkdir(exist_ok=True)
    (Path.home() / "shared/price").write_text(str(usd))


def priced(study, usd, parallel=1, **budgets):
    """A project whose every trial costs this much."""
    grants = {"write": ["~/shared"], "parallel": parallel}
    study.write("PROTOCOL.md", protocol([experiment(looks=False)], budgets=budgets, trial=grants))
    study.write("code/score.sh", PRICED)
    set_price(usd)
    return study


def opened(study):
    return Lab(Host(Record(study.root)))


def end_a_session(lab, **data):
    with lab.transaction() as tx:
        usual = {"session": f"s{lab.state['seq']}", "status": "out_of_room", "reserve_usd": 2}
        tx.emit("A session", session_end(phase_ran=lab.state["phase"], **usual | data))


def terms(lab):
    return admission.terms(lab, pacing.Pacer(lab), lab.state["phase"])


def spent(study):
    return study.state["lab"]["spend"]["cost_usd"]


def test_a_trial_is_killed_at_its_own_limit(study):
    priced(study, 0, max_wall_clock_per_trial="0.2s").write("code/score.sh", "sleep 100")
    assert "time limit" in study.walk_to("build").lab("run", "smoke", code=1).err


@pytest.mark.parametrize("parallel", [1, 4])
def test_a_total_is_never_passed_and_opens_a_gate(study, parallel):
    priced(study, 1, parallel, money_usd=7.5).walk_to("pilot")
    study.lab("run", "pilot", code=1)
    assert spent(study) == 7
    assert "$0.50 of $7.50 is left" in study.state["awaiting"]["question"]
    study.lab("gate", "resolve", "--approve")
    study.lab("run", "pilot", code=1)
    assert spent(study) == 11


@pytest.mark.parametrize(
    ("budgets", "name"),
    [({"total_gpu_hours": 1e-6}, "total_gpu_hours"), ({"max_wall_clock": "1ms"}, "max_wall_clock")],
)
def test_gpu_hours_and_the_wall_clock_are_totals_too(study, budgets, name):
    study.write("PROTOCOL.md", protocol(budgets=budgets, trial={"gpus": 1}))
    study.walk_to("build").lab("run", "smoke", code=1)
    assert f"`{name}` is spent" in study.state["awaiting"]["question"]
    assert len(study.events("trial.done")) == 1


def test_the_seal_refuses_a_run_that_the_budget_cannot_replicate(study):
    priced(study, 1, money_usd=30).lab("loop")
    assert study.state["phase"] == "pilot"
    assert "needs about $32.00" in study.state["awaiting"]["question"]


@pytest.mark.slow
def test_a_refused_budget_still_ends_in_a_report_with_no_model(study):
    priced(study, 1, money_usd=40).walk_to("execute")
    study.agent(**dict.fromkeys(("analyze", "decide", "conclude"), "exit 1"))
    set_price(38)
    study.lab("loop")
    study.lab("gate", "resolve", "--reject")
    assert "the builtin agent does conclude" in study.lab("loop").err
    assert study.state["status"] == "concluded"
    assert study.last("run.done")["verdicts"] == {"H1": "INCONCLUSIVE"}


def test_a_session_cannot_spend_what_the_seal_set_aside(study):
    study.conf(agent="claude", session_reserve_usd=2)
    lab = opened(priced(study, 1, money_usd=45).walk_to("execute"))
    assert terms(lab).max_cost_usd == 45 - 2 - 32 - 3 * 2  # smoke, both stages, three more phases
    end_a_session(lab, cost_usd=4)
    assert terms(lab).conf.agent_for("execute") == "builtin"


@pytest.mark.slow
def test_sealed_trials_cannot_spend_the_wrap_up(study):
    study.conf(agent="claude", session_reserve_usd=2)
    priced(study, 1, money_usd=42).walk_to("execute")
    set_price(4)
    study.lab("run", "sealed", code=1)
    assert spent(study) == 34
    assert "with the wrap-up" in study.state["awaiting"]["question"]


def test_a_rolling_cap_that_can_never_admit_the_step_opens_a_gate(study):
    study.conf(agent="claude", session_reserve_usd=2)
    lab = opened(priced(study, 0, money_usd_per_hour=1.5).walk_to("init"))
    with pytest.raises(gates.NeedsOwner, match="too low for any wait") as need:
        terms(lab)
    need.value.open_gate(lab)
    study.lab("gate", "resolve", "--approve")
    assert terms(opened(study)).max_cost_usd == 2.25


@pytest.mark.parametrize(("name", "seconds"), budgets.ROLLING_SECONDS.items())
def test_a_rolling_cap_waits_until_enough_has_aged_out(study, monkeypatch, name, seconds):
    study.conf(agent="claude", session_reserve_usd=2)
    lab = opened(priced(study, 0, **{name: 5}).walk_to("init"))
    end_a_session(lab, cost_usd=2)
    assert terms(lab).max_cost_usd == 3
    end_a_session(lab, cost_usd=2)
    pause = terms(lab)
    assert (pause.cause, pause.until) == (
        name,
        epoch(study.events("session.end")[0]["ts"]) + seconds,
    )
    monkeypatch.setattr(time, "time", lambda: pause.until)
    assert terms(lab).max_cost_usd >= 3


@pytest.mark.slow
def test_parallel_trials_keep_to_a_rolling_cap(study, monkeypatch):
    monkeypatch.setitem(budgets.ROLLING_SECONDS, "money_usd_per_hour", 3)
    priced(study, 1, parallel=4, money_usd_per_hour=5).walk_to("pilot")
    study.lab("run", "pilot", "--units", 5)
    ends = [epoch(event["ts"]) for event in study.events("trial.done")]
    assert len(ends) == 12
    assert all(later - earlier >= 3 for earlier, later in zip(ends, ends[5:], strict=False))
    assert not study.events("gate.requested")


def test_trials_run_side_by_side_up_to_their_number(study):
    priced(study, 0, parallel=3).walk_to("pilot")
    three_have_begun = "[ $(ls ~/shared | grep -c at-) -ge 3 ]"
    meet = f"touch ~/shared/at-$LAB_SEED; until {three_have_begun}; do sleep 0.02; done"
    study.write("code/score.sh", f"{meet}\n{SCORE_SCRIPT}")
    study.lab("run", "pilot", "--units", 5)
    changes = (
        1 if e["type"] == "trial.launch" else -1 for e in study.events("trial.launch", "trial.done")
    )
    assert max(accumulate(changes)) == 3


def test_tokens_with_no_price_count_as_money_unless_they_have_a_cap(study):
    study.conf(agent="codex")
    lab = opened(priced(study, 0, money_usd=5).walk_to("init"))
    end_a_session(lab, agent="codex", unpriced_tokens=3_500_000)
    with pytest.raises(gates.NeedsOwner, match=r"\$1.50 of \$5.00"):
        terms(lab)
    priced(study, 0, money_usd=5, tokens=3_000_000).lab("init", "--force")
    assert spend.totals(opened(study))["cost_usd"] == 0
    with pytest.raises(gates.NeedsOwner, match="`tokens` is spent"):
        terms(opened(study))


def test_a_killed_session_costs_what_was_set_aside_for_it_then(study):
    study.conf(agent="claude", session_reserve_usd=0.25)
    lab = opened(priced(study, 0, money_usd=9, money_usd_per_day=5).walk_to("init"))
    end_a_session(lab, status="interrupted")
    end_a_session(lab, status="failed", cost_usd=0.5)
    end_a_session(lab, status="interrupted", agent="builtin")
    assert budgets.remaining(lab) == {"cost_usd": 6.5}
    assert terms(lab).max_cost_usd == 2.5
    assert "$2.50 of $9.00" in study.lab("status").out


@pytest.mark.parametrize("key", ["min_free_disk_mb", "min_free_memory_mb"])
def test_a_shortage_pauses_launches_until_it_is_over(study, monkeypatch, key):
    study.walk_to("build").conf(**{key: 10**14})
    monkeypatch.setattr(pacing, "POLL_SECONDS", 0.01)

    def free_some():
        waiting.event(study, "note", paused=key)
        monkeypatch.setattr(pacing, "shortages", lambda _lab: iter(()))

    threading.Thread(target=free_some, daemon=True).start()
    study.lab("run", "smoke")
    assert [event["type"] for event in study.events("note", "trial.launch")] == [
        "note", "trial.launch", "trial.launch",
    ]  # fmt: skip


def test_a_usage_limit_is_held_against_the_wall_clock(study, monkeypatch):
    study.conf(agent="claude")
    lab, reset = opened(study.walk_to("init")), time.time() + 5 * 3600
    end_a_session(lab, status="usage_limit", resets_at=reset)
    assert admission.usage_limit(opened(study), "init").until == reset
    monkeypatch.setattr(time, "time", lambda: reset + 1)  # as after a suspend
    assert admission.usage_limit(lab, lab.state["phase"]) is None


def test_usage_totals_by_session_phase_model_and_role(study):
    lab = opened(priced(study, 0.25).walk_to("pilot"))
    tokens = {"input": 100, "output": 20, "cache_write": 0, "cache_read": 0}
    nothing, turns = dict.fromkeys(tokens, 0), {"turns": 2, "subagent_turns": 0}
    end_a_session(lab, cost_usd=1, tokens={"opus": tokens}, subagent_tokens=nothing, **turns)
    both = {"opus": tokens, "haiku": tokens}
    end_a_session(lab, cost_usd=2, tokens=both, subagent_tokens=tokens, **turns)

    def by(group):
        rows = study.lab("usage", "--by", group, "--json").json
        return {row[group]: (row["tokens"], row["cost_usd"]) for row in rows}

    assert by("phase") == {"build": (0, 0.5), "pilot": (360, 3)}
    assert by("role") == {"trials": (0, 0.5), "phase": (240, 3), "subagent": (120, 0)}
    assert by("model") == {
        "trials": (0, 0.5), "opus": (240, 1), "several": (0, 2), "haiku": (120, 0),
    }  # fmt: skip
    assert list(by("session").values()) == [(0, 0.5), (120, 1), (240, 2)]
    assert [row["in_equiv"] for row in study.lab("usage", "--json").json] == [200, 400]
    assert "$3.50" in study.lab("usage").out
    assert study.lab("usage", "--json", "--since", "2999-01-01").json == []


def test_list_prices_that_a_subscription_covers_are_not_billed(study):
    priced(study, 0, billed_usd=5).conf(agent="claude")
    study.lab("init")
    lab = opened(study)
    end_a_session(lab, agent="claude", cost_usd=50, billed=False)
    assert terms(lab).max_cost_usd is None
    assert "$50.00, $0.00 of $5.00 billed" in budgets.spent_words(lab)
    end_a_session(lab, agent="claude", cost_usd=4)
    with pytest.raises(gates.NeedsOwner, match="`billed_usd` is spent"):
        terms(lab)
