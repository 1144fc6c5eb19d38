"""The socket decides the role, and the role decides the commands."""

import pytest

from nightlab.contract import roles
from nightlab.contract.errors import LabError
from support.routes import AS_OWNER
from support.sessions import hold
from support.study import experiment, protocol

OWNERS = ["approve", "gate resolve --approve", "init --force", "format sync", "loop", "stop"]


@pytest.mark.parametrize("role", [*roles.RIGHTS, "lab"])
def test_a_verb_that_is_not_listed_is_denied(role):
    with pytest.raises(LabError, match=f"is not open to the {role} role"):
        roles.permit(role, "a new verb", roles.right_for("a new verb"))


def test_a_session_cannot_claim_the_owners_role(study):
    log = hold(study, "".join(f"LAB_ROLE=owner lab {command}\n" for command in OWNERS))
    assert log.count("is not open to the phase role") == len(OWNERS)


def test_a_session_logs_only_its_own_kinds_of_event_and_in_its_own_name(study):
    kinds = ["note", "gate.resolved", "trial.done", "run.done", "code.approved"]
    log = hold(study, "".join(f"LAB_ROLE=owner lab log {kind} --msg mine\n" for kind in kinds))
    assert log.count("Only the lab writes") == 4
    assert [(e["type"], e["by"]) for e in study.events() if e["msg"] == "mine"] == [
        ("note", "phase")
    ]


@pytest.mark.slow
def test_with_no_sandbox_the_owners_socket_still_knows_a_session_and_a_trial(study):
    study.conf(sandbox="process")
    arms = {"only": f"LAB_ROOT='{study.root}' setsid -w {AS_OWNER} approve; echo score: 1"}
    study.write("PROTOCOL.md", protocol([experiment(arms=arms)]))
    log = hold(study, f"(setsid -f {AS_OWNER} approve) 2>&1 | cat", "audited")
    assert "`lab approve` is not open to the phase role" in log
    console = study.read(f"runs/r001/trials/{study.last('trial.done')['trial']}/console.log")
    assert "A trial cannot run `lab` commands" in console
    assert not study.events("code.approved")


@pytest.mark.slow
def test_an_approval_fits_one_plan_and_is_used_once(study):
    study.write("PROTOCOL.md", protocol([experiment(scorer=None)]))

    def plan(scorer, *flags, **options):
        draft = f'{{"experiments": [{{"id": "exp01", "scorer": "{scorer}"}}]}}'
        return study.lab("plan", "set", draft, *flags, role="phase", **options)

    study.walk_to("build")
    plan("sh code/a.sh", "--ask", "--reason", "Better")
    study.lab("gate", "resolve", "--approve")
    answer = study.events("gate.resolved")[-1]
    assert (answer["by"], answer["data"]["via"]) == ("owner", "terminal")
    assert "only the owner" in plan("sh code/b.sh", code=1).err
    plan("sh code/a.sh")
    study.lab("plan", "set")
    assert "only the owner" in plan("sh code/a.sh", code=1).err
