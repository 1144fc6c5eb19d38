import pytest

from support.study import experiment, protocol


def deciding(study, autonomy):
    study.write("PROTOCOL.md", protocol(autonomy=autonomy))
    study.lab("init")
    study.lab("run", "abandon", "--reason", "Straight to decide.")
    return study


def propose(study, text, **options):
    study.write("drafts/PROTOCOL.md", text)
    arguments = "decide", "revise", "@drafts/PROTOCOL.md", "--reason", "H1 was not tested."
    return study.lab(*arguments, role="phase", **options)


@pytest.fixture
def gated(study):
    return deciding(study, "gated")


class TestGated:
    REVISED = protocol([experiment(treatment=0.8)], revision=2, autonomy="gated")

    @pytest.mark.parametrize("target", ["init", "conclude"])
    def test_a_session_cannot_leave_unasked(self, gated, target):
        assert "lab decide" in gated.refused("state", "set", f"phase={target}", role="phase")

    def test_the_owner_sees_the_diff_and_nothing_changes_before_they_answer(self, gated):
        propose(gated, self.REVISED)
        assert gated.state["awaiting"]["type"] == "revision_approval"
        assert "+revision: 2" in gated.lab("status").out
        assert gated.read("protocol/proposal-rev002.md") == self.REVISED
        assert gated.read("PROTOCOL.md") == gated.read("protocol/rev001.md")

    def test_the_loop_carries_out_an_approved_revision_with_no_session(self, gated):
        propose(gated, self.REVISED)
        gated.lab("gate", "resolve", "--approve")
        assert gated.state["phase"] == "decide"
        gated.lab("loop", "--max-iterations", 1)
        assert gated.read("PROTOCOL.md") == gated.read("protocol/rev002.md") == self.REVISED
        assert (gated.state["run"], gated.state["revision"]) == (2, 2)
        assert [event["phase"] for event in gated.events("session.start")] == ["init"]
        revised = {"revision": 2, "from": 1, "diff_summary": "H1 was not tested."}
        assert gated.last("protocol.revised").items() >= revised.items()
        gated.lab("verify")

    def test_an_approval_does_not_cover_a_later_proposal(self, gated):
        propose(gated, self.REVISED)
        gated.lab("gate", "resolve", "--approve")
        propose(gated, self.REVISED.replace("0.8", "0.7"))
        gated.lab("gate", "resolve", "--reject")
        gated.refused("protocol", "activate", "--diff-summary", "x", role="phase")
        assert "rejected" in gated.refused("state", "set", "phase=init", role="phase")

    def test_an_approval_to_conclude_allows_nothing_else(self, gated):
        gated.lab("decide", "conclude", "--reason", "Done.", role="phase")
        assert gated.state["awaiting"]["type"] == "conclude_approval"
        gated.lab("gate", "resolve", "--approve")
        gated.refused("state", "set", "phase=init", role="phase")
        gated.lab("state", "set", "phase=conclude", role="phase")

    def test_the_owners_own_choice_answers_the_gate_and_the_next_run_goes_ahead(self, gated):
        gated.lab("decide", "conclude", "--reason", "Done.", role="phase")
        gated.refused("decide", "rerun", "--reason", "")
        gated.refused("decide", "rerun", "--reason", "Again.", role="phase")
        gated.lab("decide", "rerun", "--reason", "Again.")
        assert gated.last("gate.resolved")["decision"] == "rejected"
        gated.lab("loop", "--max-iterations", 1)
        assert (gated.state["run"], gated.state["phase"]) == (2, "build")

    def test_an_approval_is_no_good_in_the_next_run(self, gated):
        gated.lab("decide", "rerun", "--reason", "Again.", role="phase")
        gated.lab("gate", "resolve", "--approve")
        gated.lab("state", "set", "phase=init", role="phase")
        gated.lab("run", "abandon", "--reason", "Again.", role="phase")
        gated.refused("state", "set", "phase=init", role="phase")

    def test_a_proposal_can_be_made_as_in_format_1_3(self, gated):
        gated.write("protocol/proposal-rev002.md", self.REVISED)
        gated.lab(
            "gate", "request", "--type", "revision_approval", "--question", "OK?", role="phase"
        )
        gated.lab("gate", "resolve", "--approve")
        gated.lab("protocol", "freeze", role="phase")
        gated.write("PROTOCOL.md", self.REVISED)
        gated.lab("protocol", "activate", "--diff-summary", "A weaker arm.", role="phase")
        gated.lab("state", "set", "phase=init", role="phase")
        assert (gated.state["run"], gated.state["revision"]) == (2, 2)

    def test_the_owners_own_decision_needs_no_gate(self, gated):
        gated.lab("decide", "conclude", "--reason", "Enough.")
        assert (gated.state["phase"], gated.state["awaiting"]) == ("conclude", None)

    def test_the_owners_unsaved_edits_are_never_overwritten(self, gated):
        propose(gated, self.REVISED)
        gated.lab("gate", "resolve", "--approve")
        gated.write("PROTOCOL.md", gated.read("PROTOCOL.md") + "A thought.\n")
        assert "differs from" in gated.refused("state", "set", "phase=init", role="phase")


class TestAuto:
    def test_a_revision_needs_no_gate(self, study):
        propose(deciding(study, "auto"), protocol([experiment(treatment=0.8)], revision=2))
        study.lab("state", "set", "phase=init", role="phase")
        assert (study.state["revision"], study.events("gate.requested")) == (2, [])

    @pytest.mark.parametrize(
        "change",
        [
            {"accept": ["self-reported"]},
            {"edit": ["code", "scorers"]},
            {"trial": {"network": True}},
            {"budgets": {"money_usd": 500}},
        ],
    )
    def test_the_owners_keys_still_do(self, study, change):
        propose(deciding(study, "auto"), protocol(revision=2, **change))
        assert f"It changes {next(iter(change))}." in study.state["awaiting"]["question"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (protocol(revision=3), "revision: 2"),
        (protocol(revision=2).replace("**rev2**", "later"), "Changelog"),
        (protocol(revision=2, id="other"), "id: study"),
    ],
    ids=["skipped number", "no changelog entry", "another id"],
)
def test_a_revision_must_follow_from_the_last(gated, text, cause):
    said = propose(gated, text, code=1).err
    assert "drafts/PROTOCOL.md" in said
    assert cause in said
    assert not gated.events("decision.proposed")


class TestTheOwnersOwnRevision:
    def test_an_edit_is_refused_until_it_is_activated(self, started):
        started.write("PROTOCOL.md", protocol(trial={"network": True}))
        for command in (["loop"], ["protocol", "freeze"], ["validate"]):
            assert "lab protocol activate" in started.refused(*command)

    def test_it_can_answer_an_open_gate_and_outdates_the_plan(self, study):
        study.walk_to("build").lab("gate", "request", "--type", "blocked", "--question", "Network?")
        study.write("PROTOCOL.md", protocol(revision=2, trial={"network": True}))
        study.lab("protocol", "activate", "--diff-summary", "Allow the network.")
        study.lab("gate", "resolve", "--approve")
        assert "no plan for revision 2" in study.refused("run", "smoke")

    def test_it_cannot_reach_into_a_sealed_run(self, study):
        study.walk_to("execute").write("PROTOCOL.md", protocol(revision=2))
        study.refused("protocol", "activate", "--diff-summary", "Too late.")

    def test_force_starts_again_but_only_before_a_seal(self, study):
        study.walk_to("build").write("PROTOCOL.md", protocol([experiment(treatment=0.8)]))
        published = (study / "events.jsonl").read_bytes()
        assert "--force" in study.refused("init")
        study.lab("init", "--force")
        assert study.state["phase"] == "init"
        assert (study / "events.jsonl").read_bytes().startswith(published)
        assert "holds a seal" in study.walk_to("execute").refused("init", "--force")
        study.lab("verify")


def test_the_diff_shows_what_earlier_unapproved_revisions_changed(study):
    changed = [experiment(treatment=0.777)]
    propose(deciding(study, "auto"), protocol(changed, revision=2))
    study.lab("state", "set", "phase=init", role="phase")
    study.lab("run", "abandon", "--reason", "Again.")
    propose(study, protocol(changed, revision=3, budgets={"money_usd": 5}))
    assert "that you have not seen" in study.state["awaiting"]["question"]
    assert "0.777" in study.lab("loop", "--dry-run").out


def test_status_tells_of_an_edit_that_would_stop_the_loop(started):
    started.write("PROTOCOL.md", protocol(title="Another title"))
    assert "differs from protocol/rev001.md" in " ".join(started.lab("status").out.split())
